package inet

import (
	"bytes"
	"slices"
	"testing"
)

// recordRoute is for the first fragment only, and routerAlert for all.
const recordRoute, routerAlert = "\x07\x07\x04\x00\x00\x00\x00", "\x94\x04\x00\x00"

// packet4 returns a packet of IPv4 with the given flags and offset.
func packet4(field uint16, options string, data []byte) []byte {
	b := slices.Concat(AppendHeader(nil, flows[0].source, flows[0].dest, UDP, 64, 0), []byte(options), data)
	b[0] += byte(len(options) / 4)
	be.PutUint16(b[fragment4:], field)
	setLength(b, len(b))
	return b
}

func TestFragmentsOfAFragment(t *testing.T) {
	const first, later = recordRoute + "\x01" + routerAlert, "\x01\x01\x01\x01\x01\x01\x01\x01" + routerAlert
	data := flows[0].segment(0, 0, 100, ack)[:104]
	for field, want := range map[uint16][][]byte{
		0:             {packet4(0x2000, first, data[:48]), packet4(0x2006, later, data[48:96]), packet4(12, later, data[96:])},
		moreFragments: {packet4(0x2000, first, data[:48]), packet4(0x2006, later, data[48:96]), packet4(0x200c, later, data[96:])},
		100:           {packet4(0x2064, later, data[:48]), packet4(0x206a, later, data[48:96]), packet4(112, later, data[96:])},
		offsetBits:    nil, // which ends beyond the longest packet
	} {
		got, err := parse(t, packet4(field, first, data)).Fragments(new(Offload), 87)
		if (err != nil) != (want == nil) || !equal(split(t, got...), want) {
			t.Errorf("%#x: got %x, %v; want %x", field, got, err, want)
		}
	}
	if parse(t, packet4(dontFragment, "", data)).MayFragment() || parse(t, flows[1].segment(0, 0, 1, ack)).MayFragment() {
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

// checkFragments cuts a packet to the least MTU, and fails the test unless the pieces fit and lack nothing.
func checkFragments(t *testing.T, p *Packet, o *Offload) {
	const mtu = 68
	fragments, err := p.Fragments(o, mtu)
	carried := 0
	for _, b := range fragments {
		piece := parse(t, b[OffloadSize:])
		if carried += len(piece.Bytes) - piece.Transport; len(piece.Bytes) > mtu || piece.Dest != p.Dest {
			t.Fatalf("a fragment is %x", b)
		}
	}
	// Each segment repeats the transport's header.
	if data := len(p.Bytes) - p.Transport; err == nil && (carried < data || o.Kind == 0 && carried > data) {
		t.Fatalf("of %d bytes, the fragments carry %d", data, carried)
	}
}
