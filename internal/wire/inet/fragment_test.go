package inet

import (
	"bytes"
	"slices"
	"testing"
)

func TestFragmentsOfAFragment(t *testing.T) {
	const recordRoute, routerAlert = "\x07\x07\x04\x00\x00\x00\x00", "\x94\x04\x00\x00"
	const first, later = recordRoute + "\x01" + routerAlert, "\x01\x01\x01\x01\x01\x01\x01\x01" + routerAlert
	data := flows[0].segment(0, 0, 100, ack)[:104]
	build := func(field uint16, options string, data []byte) []byte {
		b := slices.Concat(AppendHeader(nil, flows[0].source, flows[0].dest, UDP, 64, 0), []byte(options), data)
		b[0] += byte(len(options) / 4)
		be.PutUint16(b[fragment4:], field)
		setLength(b, len(b))
		return b
	}
	for field, want := range map[uint16][][]byte{
		0:             {build(0x2000, first, data[:48]), build(0x2006, later, data[48:96]), build(12, later, data[96:])},
		moreFragments: {build(0x2000, first, data[:48]), build(0x2006, later, data[48:96]), build(0x200c, later, data[96:])},
		100:           {build(0x2064, later, data[:48]), build(0x206a, later, data[48:96]), build(112, later, data[96:])},
		offsetBits:    nil, // which ends beyond the longest packet
	} {
		got, err := parse(t, build(field, first, data)).Fragments(new(Offload), 87)
		if (err != nil) != (want == nil) || !equal(split(t, got...), want) {
			t.Errorf("%#x: got %x, %v; want %x", field, got, err, want)
		}
	}
	if parse(t, build(dontFragment, "", data)).MayFragment() || parse(t, flows[1].segment(0, 0, 1, ack)).MayFragment() {
		t.Error("a packet that must stay whole may be fragmented")
	}
}

func TestFragmentsOfSegments(t *testing.T) {
	train := flows[0].train(3, 500)
	large := coalesce(t, train...)[0]
	var o Offload
	o.Parse(large)
	fragments, err := parse(t, large[OffloadSize:]).Fragments(&o, 300)
	if err != nil || len(fragments) != 2*len(train) {
		t.Fatalf("%d fragments, %v", len(fragments), err)
	}
	for i, segment := range train {
		x, y := fragments[2*i][OffloadSize:], fragments[2*i+1][OffloadSize:]
		if !bytes.Equal(slices.Concat(y[id4:fragment4], x[Header4:], y[Header4:]), slices.Concat(segment[id4:fragment4], segment[Header4:])) {
			t.Errorf("segment %d is cut into %x and %x", i, x, y)
		}
	}
}
