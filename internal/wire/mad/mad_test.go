package mad

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

func TestDirectedRequest(t *testing.T) {
	want := [Size]byte{
		1, 0x81, 1, 1, 7: 2, 12: 0xa, 0xb, 0xc, 0xd, 17: 0x15, 23: 9, 32: 0xff, 0xff, 0xff, 0xff, 129: 1, 36,
	}
	var got [Size]byte
	(&Datagram{Class: DirectedRoute, Transaction: 0x0a0b0c0d, Attribute: AttrPortInfo, Modifier: 9, Route: []byte{1, 36}}).Put(&got)
	if got != want {
		t.Errorf("got % x", got)
	}
}

func TestBadDatagrams(t *testing.T) {
	for name, test := range map[string]struct {
		bytes [Size]byte
		want  error
	}{
		"base version":  {[Size]byte{2, 0x81, 1, 0x81}, ErrKind},
		"class":         {[Size]byte{1, 0x07, 1, 0x81}, ErrKind},
		"class version": {[Size]byte{1, 0x04, 2, 0x81}, ErrKind},
		"Set":           {[Size]byte{1, 0x81, 1, 0x02}, ErrKind},
		"64 hops":       {[Size]byte{1, 0x81, 1, 0x81, 7: 64}, ErrField},
	} {
		if err := new(Datagram).Parse(&test.bytes); !errors.Is(err, test.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSpeedDependsOnCapabilities(t *testing.T) {
	var info PortInfo
	if err := info.Parse(&Data{30: 0x13, 31: 0x10, 32: 0x74, 35: 0x47, 56: 0x08, 62: 0x4f}); err != nil {
		t.Fatal(err)
	}
	if info.State != Active || info.ActiveWidth.Lanes() != 2 || info.SupportedWidths.Lanes() != 4 {
		t.Errorf("got %+v", info)
	}
	for capabilities, want := range map[Capabilities][2]Speed{
		0:                                {QDR, QDR},
		ExtendedSpeeds:                   {HDR, NDR},
		ExtendedSpeeds | ExtendedSpeeds2: {HDR, NDR},
		ExtendedSpeeds | SecondMask | ExtendedSpeeds2: {HDR, XDR},
	} {
		if got := [2]Speed{info.ActiveSpeed.Fastest(capabilities), info.SupportedSpeeds.Fastest(capabilities)}; got != want {
			t.Errorf("with %#x the active and highest speeds are %v, want %v", capabilities, got, want)
		}
	}
}

func TestCountersPlaces(t *testing.T) {
	data := Data{4: 1, 0, 2, 3, 0, 4, 0, 5, 0, 6, 0, 7, 8, 9, 0xff, 0xab, 0xff, 0xff, 0, 12, 27: 13, 31: 14, 35: 15, 39: 16, 40: 17}
	var got PortCounters
	if got.Parse(&data); got != (PortCounters{256, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17 << 24}) {
		t.Errorf("got %v", got)
	}
	if got.ParseExtended(&Data{8: 1, 23: 2, 31: 3, 39: 4, 47: 5}); [6]uint64(got[VL15Dropped:]) != [6]uint64{12, 1 << 56, 2, 3, 4, 17 << 24} {
		t.Errorf("with the extended ones, got %v", got)
	}
}

// roundTrip checks that whatever parses is encoded so that it parses the same.
func roundTrip[T comparable, P interface {
	*T
	Parse(*Data) error
	Put(*Data)
}](t *testing.T, data Data) {
	var first, second T
	if P(&first).Parse(&data) != nil {
		return
	}
	P(&first).Put(&data)
	if err := P(&second).Parse(&data); err != nil || first != second {
		t.Errorf("%+v became %+v: %v", first, second, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte{1, 0x81, 1, 0x81, 0x80, 7: 3, 66: 2, 36, 84: 0xf3, 96: 0x74, 100: 7, 129: 1, 2, 3})
	f.Add(append([]byte{1, 4, 1, 0x81}, bytes.Repeat([]byte{0xff}, Size)...))
	f.Fuzz(func(t *testing.T, input []byte) {
		var in, out [Size]byte
		var first, second Datagram
		if copy(in[:], input); first.Parse(&in) != nil {
			return
		}
		first.Put(&out)
		if err := second.Parse(&out); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v: %v", first, second, err)
		}
		roundTrip[NodeInfo](t, first.Data)
		roundTrip[PortInfo](t, first.Data)
		roundTrip[SMInfo](t, first.Data)
		var counters, again PortCounters
		counters.Parse(&first.Data)
		counters.Put(&second.Data)
		if again.Parse(&second.Data); again != counters {
			t.Errorf("%v became %v", counters, again)
		}
		counters.ParseExtended(&first.Data)
		counters.PutExtended(&second.Data)
		if again.ParseExtended(&second.Data); again != counters {
			t.Errorf("the extended %v became %v", counters, again)
		}
		if text := NodeDescription(&first.Data); bytes.IndexByte(text, 0) >= 0 {
			t.Errorf("the description is %q", text)
		}
	})
}
