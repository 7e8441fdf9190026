package inet

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSplit(t *testing.T) {
	for _, f := range flows {
		large := f.segment(0, 0, 251, ack|cwr|psh|fin)
		be.PutUint16(large[f.transport()+tcpChecksum:], plainSum(f.pseudoHeader(len(large)-f.transport())))
		p, header := parse(t, large), make([]byte, OffloadSize)
		o := Offload{Partial: true, SumStart: uint16(f.transport()), SumOffset: tcpChecksum, Kind: p.kind(), Segment: 100}
		o.Put(header)
		want := [][]byte{f.segment(0, 0, 100, ack|cwr), f.segment(1, 100, 100, ack), f.segment(2, 200, 51, ack|psh|fin)}
		if got := split(t, slices.Concat(header, large)); !equal(got, want) {
			t.Errorf("got\n%x, want\n%x", got, want)
		}
		for _, spoil := range []func(*Offload){
			func(o *Offload) { o.Segment = 0 }, func(o *Offload) { o.Kind = 3 }, func(o *Offload) { o.Partial = false }, func(o *Offload) { o.SumStart++ },
		} {
			bad := o
			if spoil(&bad); new(Split).Init(p, &bad) == nil {
				t.Errorf("%+v is taken", bad)
			}
		}
		intoHeader := o
		if intoHeader.SumStart--; intoHeader.Complete(p) == nil {
			t.Errorf("%+v is taken, and may overwrite the IP header", intoHeader)
		}
		if err := o.Complete(p); err != nil || !slices.Equal(large, f.segment(0, 0, 251, ack|cwr|psh|fin)) {
			t.Errorf("completed, it is %x: %v", large, err)
		}
	}
}

func TestCoalescerLimits(t *testing.T) {
	for _, f := range flows {
		for name, c := range map[string]struct {
			packets [][]byte
			want    int
		}{
			"a train":      {f.train(10, 100), 1},
			"many":         {f.train(MaxSegments+2, 10), 2},
			"long":         {f.train(34, 4000), 3},
			"a short one":  {append(f.train(2, 100), f.segment(2, 200, 50, ack), f.segment(3, 250, 100, ack)), 2},
			"a longer one": {append(f.train(2, 100), f.segment(2, 200, 101, ack)), 2},
			"a push":       {append(f.train(2, 100), f.segment(2, 200, 100, ack|psh), f.segment(3, 300, 100, ack)), 2},
			"a gap":        {append(f.train(2, 100), f.segment(2, 300, 100, ack)), 2},
			"an end":       {append(f.train(2, 100), f.segment(2, 200, 100, ack|fin)), 2},
			"repeated ACK": {[][]byte{f.segment(0, 0, 0, ack), f.segment(1, 0, 0, ack)}, 2},
		} {
			if got := coalesce(t, c.packets...); len(got) != c.want || !equal(split(t, got...), c.packets) {
				t.Errorf("%s from %v: %d packets, want %d that split into the same segments", name, f.source, len(got), c.want)
			}
		}
	}
}

// Whichever bit of a segment is changed, and whether or not its checksums follow, the change survives.
func TestCoalescerHidesNothing(t *testing.T) {
	for _, f := range flows {
		for bit := range 8 * len(f.segment(0, 0, 8, ack)) {
			for variant := range 6 {
				packets := f.train(3, 8)
				changed := packets[variant/2]
				if changed[bit/8] ^= 1 << (bit % 8); variant%2 == 1 {
					f.seal(changed)
				}
				if p := new(Packet); p.Parse(changed) != nil || len(p.Bytes) != len(changed) {
					continue
				}
				got := split(t, coalesce(t, packets...)...)
				slices.SortFunc(got, slices.Compare) // it may now be of another flow
				if slices.SortFunc(packets, slices.Compare); !equal(got, packets) {
					t.Fatalf("bit %d: got\n%x, want\n%x", bit, got, packets)
				}
			}
		}
	}
}

func TestCoalescerKeepsEachFlowInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var packets [][]byte
	var counts, offsets [3 * maxBundles]int
	for range 1000 {
		n := random.IntN(len(counts))
		f := flows[n%2]
		f.port = uint16(n)
		for range 1 + random.IntN(4) {
			size := []int{100, 100, 100, 100, 30, 0}[random.IntN(6)]
			packets = append(packets, f.segment(counts[n], offsets[n], size, ack))
			counts[n], offsets[n] = counts[n]+1, offsets[n]+size
		}
	}
	emitted := coalesce(t, packets...)
	got := split(t, emitted...)
	byFlow := func(a, b []byte) int { return int(parse(t, a).ports()) - int(parse(t, b).ports()) }
	slices.SortStableFunc(got, byFlow)
	if slices.SortStableFunc(packets, byFlow); !equal(got, packets) || len(emitted) > len(packets)*3/4 {
		t.Errorf("%d segments became %d packets, and then %d segments that must be the same", len(packets), len(emitted), len(got))
	}
}

func TestNoAllocation(t *testing.T) {
	packets, scratch, headers := flows[0].train(4, 100), flows[0].train(4, 100), make([]byte, 128)
	large, emitted := coalesce(t, packets...)[0], 0
	c := Coalescer{Emit: func([][]byte) { emitted++ }}
	allocations := testing.AllocsPerRun(9, func() {
		var (
			p Packet
			o Offload
			s Split
		)
		for i := range packets {
			if copy(scratch[i], packets[i]); p.Parse(scratch[i]) == nil && p.Queue(4) < 4 {
				c.Add(&p)
			}
		}
		c.Flush()
		if o.Parse(large); p.Parse(large[OffloadSize:]) == nil && s.Init(&p, &o) == nil {
			s.Segment(1, headers)
		}
	})
	if allocations != 0 || emitted != 10 {
		t.Errorf("%v allocations, and %d packets", allocations, emitted)
	}
}
