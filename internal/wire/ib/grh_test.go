package ib_test

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

func TestGRHVersions(t *testing.T) {
	four := ib.GRH{Source: ends4.from.Addr(), Dest: ends4.to.Addr(), TrafficClass: 0x6a, HopLimit: 3, Length: 99}
	// The 13th byte of this source lies where an IPv4 header starts.
	six := ib.GRH{Source: netip.MustParseAddr("2001:db8::4500:1"), Dest: ends6.to.Addr(), TrafficClass: 0x6a, FlowLabel: 0xfedcb, Length: 99}
	b := make([]byte, ib.GRHSize)
	for _, want := range []ib.GRH{four, six} {
		want.Put(b)
		b[0] = b[0]&0x0f | 6<<4
		var got ib.GRH
		if err := got.Parse(b); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	if err := new(ib.GRH).Parse(b[:ib.GRHSize-1]); !errors.Is(err, ib.ErrLength) {
		t.Errorf("a short header gives %v", err)
	}
	if err := new(ib.GRH).Parse(make([]byte, ib.GRHSize)); !errors.Is(err, ib.ErrGRH) {
		t.Errorf("zeros give %v", err)
	}
}

func FuzzGRH(f *testing.F) {
	f.Add(append([]byte{0x60}, noise(39)...))
	f.Add(append(append(make([]byte, 20), 0x45), noise(19)...))
	f.Fuzz(func(t *testing.T, b []byte) {
		var g, again ib.GRH
		if g.Parse(b) != nil {
			return
		}
		b = make([]byte, ib.GRHSize)
		if g.Put(b); again.Parse(b) != nil || again != g {
			t.Fatalf("%+v became %+v", g, again)
		}
	})
}
