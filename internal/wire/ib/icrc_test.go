package ib_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

type ends struct{ from, to netip.AddrPort }

var (
	ends4 = ends{netip.MustParseAddrPort("198.51.100.7:49321"), netip.MustParseAddrPort("203.0.113.250:4791")}
	ends6 = ends{netip.MustParseAddrPort("[fe80::1%eth0]:49321"), netip.MustParseAddrPort("[2001:db8::ff02]:4791")}
)

func (e ends) route() (r ib.Route) {
	r.Init(e.from, e.to)
	return r
}

const dontFragment = 0x4000

// reference computes a packet's CRC as the specification describes it.
func (e ends) reference(packet []byte, id, flags uint16) uint32 {
	be, length := binary.BigEndian, uint16(8+len(packet))
	b := bytes.Repeat([]byte{0xff}, 8)
	if e.from.Addr().Is4() {
		b = be.AppendUint16(be.AppendUint16(be.AppendUint16(append(b, 0x45, 0xff), 20+length), id), flags)
		b = append(b, 0xff, 17, 0xff, 0xff)
	} else {
		b = append(be.AppendUint16(append(b, 0x6f, 0xff, 0xff, 0xff), length), 17, 0xff)
	}
	b = slices.Concat(b, e.from.Addr().AsSlice(), e.to.Addr().AsSlice())
	b = be.AppendUint16(be.AppendUint16(be.AppendUint16(b, e.from.Port()), e.to.Port()), length)
	return crc32.ChecksumIEEE(slices.Concat(b, []byte{0xff, 0xff}, packet[:4], []byte{0xff}, packet[5:len(packet)-4]))
}

func crcOf(packet []byte) []byte { return packet[len(packet)-ib.CRCSize:] }

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestCRCAtEveryLength(t *testing.T) {
	all := noise(65504)
	for _, e := range []ends{ends4, ends6} {
		r := e.route()
		for n := 16; n <= len(all); n += 4 + n/4200*1020 {
			packet, id := slices.Clone(all[:n]), uint16(n*7919)
			r.Seal(packet, id)
			if got, want := binary.LittleEndian.Uint32(crcOf(packet)), e.reference(packet, id, dontFragment); got != want {
				t.Fatalf("%v, %d bytes: CRC %08x, want %08x", e, n, got, want)
			}
			if !r.Check(packet, id) || !r.Check(packet, ^id) || !r.Check(packet, 0) {
				t.Fatalf("%v, %d bytes: the check fails", e, n)
			}
			if !bytes.Equal(packet[:n-4], all[:n-4]) {
				t.Fatalf("%v, %d bytes: the packet has changed", e, n)
			}
		}
	}
}

func TestCheckFindsEveryIdentification(t *testing.T) {
	r, packet := ends4.route(), noise(40)
	for id := range 1 << 16 {
		if r.Seal(packet, uint16(id)); !r.Check(packet, 3) {
			t.Fatalf("identification %d fails", id)
		}
	}
}

func TestCheckRefuses(t *testing.T) {
	for _, e := range []ends{ends4, ends6} {
		r, packet := e.route(), noise(1056)
		r.Seal(packet, 0)
		for bit := range 8 * len(packet) {
			packet[bit/8] ^= 1 << (bit % 8)
			if got, variant := r.Check(packet, 0), bit/8 == 4; got != variant {
				t.Errorf("%v: with bit %d of byte %d flipped, the check gives %v", e, bit%8, bit/8, got)
			}
			packet[bit/8] ^= 1 << (bit % 8)
		}
		for n := range packet {
			if r.Check(packet[:n], 0) {
				t.Errorf("%v: the first %d bytes pass", e, n)
			}
		}
		for _, other := range []ends{
			{e.to, e.from},
			{netip.AddrPortFrom(e.from.Addr(), 1), e.to},
			{e.from, netip.AddrPortFrom(e.to.Addr().Next(), e.to.Port())},
		} {
			if r := other.route(); r.Check(packet, 0) {
				t.Errorf("a packet of %v passes as one of %v", e, other)
			}
		}
		if r.Check(make([]byte, 1<<17), 0) {
			t.Errorf("%v: more than a datagram passes", e)
		}
	}
	r, packet := ends4.route(), noise(40)
	binary.LittleEndian.PutUint32(crcOf(packet), ends4.reference(packet, 9, 0))
	if r.Check(packet, 9) {
		t.Error("a packet without Don't Fragment passes")
	}
}

func TestRouteAllocatesNothing(t *testing.T) {
	packet := noise(4124)
	if n := testing.AllocsPerRun(10, func() {
		for _, e := range [...]ends{ends4, ends6} {
			r := e.route()
			r.Seal(packet, 1)
			r.Check(packet, 2)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(noise(40), uint16(0), uint16(1))
	f.Add(noise(99), uint16(7), uint16(7))
	f.Fuzz(func(t *testing.T, packet []byte, id, guess uint16) {
		packet = slices.Clone(packet)
		for _, e := range []ends{ends4, ends6} {
			r := e.route()
			if r.Check(packet, guess) != r.Check(packet, id) {
				t.Fatal("the verdict depends on the guess")
			}
			if len(packet) < ib.BaseSize+ib.CRCSize || len(packet)%4 != 0 || len(packet) > 65504 {
				continue
			}
			r.Seal(packet, id)
			if binary.LittleEndian.Uint32(crcOf(packet)) != e.reference(packet, id, dontFragment) || !r.Check(packet, guess) {
				t.Fatalf("%v: %x is badly sealed or checked", e, packet)
			}
		}
	})
}

func BenchmarkCRC(b *testing.B) {
	r := ends4.route()
	for _, n := range []int{20, 40, 76, 96, 1040, 4112, 4128} {
		packet := noise(n)
		run := func(name string, f func()) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				b.SetBytes(int64(n))
				for b.Loop() {
					f()
				}
			})
		}
		run("seal", func() { r.Seal(packet, 1) })
		run("check", func() { r.Check(packet, 1) })
		run("solve", func() { r.Check(packet, 2) })
	}
	b.Run("init", func(b *testing.B) {
		for b.Loop() {
			r.Init(ends4.from, ends4.to)
		}
	})
}
