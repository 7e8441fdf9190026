package layout_test

import (
	"math/rand/v2"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/layout/kernel"
	"github.com/darter-rdma/darter/pattern"
)

func strided(size, block, stride int) pattern.Strided {
	return pattern.Strided{Count: size / block, Block: block, Stride: stride}
}

func shuffled(count, block int) pattern.Indexed {
	return pattern.Indexed{Block: block, Indexes: rand.New(rand.NewPCG(1, 2)).Perm(2 * count)[:count]}
}

func face(rows, count int) pattern.Nested {
	return pattern.Nested{Count: rows, Stride: 24*count + 40, Of: strided(8*count, 8, 24)}
}

func ragged(count int) (list pattern.List) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		list = append(list, pattern.Contiguous{Offset: 64 * i, Len: 1 + r.IntN(60)})
	}
	return list
}

var shapes = []struct {
	name string
	pattern.Description
}{
	{"1@3", strided(1<<16, 1, 3)},
	{"4@8", strided(1<<16, 4, 8)},
	{"4@64", strided(1<<14, 4, 64)},
	{"8@16", strided(1<<16, 8, 16)},
	{"8@-16", strided(1<<16, 8, -16)},
	{"8@24", strided(1<<16, 8, 24)},
	{"8@64", strided(1<<15, 8, 64)},
	{"12@16", strided(1<<16, 12, 16)},
	{"16@24", strided(1<<16, 16, 24)},
	{"16@32", strided(1<<16, 16, 32)},
	{"24@32", strided(1<<16, 24, 32)},
	{"32@64", strided(1<<16, 32, 64)},
	{"64@128", strided(1<<16, 64, 128)},
	{"64@-128", strided(1<<16, 64, -128)},
	{"100@200", strided(1<<16, 100, 200)},
	{"128@256", strided(1<<16, 128, 256)},
	{"256@512", strided(1<<16, 256, 512)},
	{"1000@2008", strided(1<<16, 1000, 2008)},
	{"1K@2K", strided(1<<16, 1<<10, 2<<10)},
	{"4K@8K", strided(1<<16, 4<<10, 8<<10)},
	{"face3", face(2000, 3)},
	{"face10", face(600, 10)},
	{"face100", face(60, 100)},
	{"transpose", pattern.Nested{Count: 128, Stride: 8, Of: strided(8*128, 8, 8*128)}},
	{"fields", pattern.Nested{Count: 2000, Stride: 56, Of: pattern.List{{Len: 4}, {Offset: 8, Len: 16}, {Offset: 40, Len: 9}}}},
	{"indexed8", shuffled(8192, 8)},
	{"indexed64", shuffled(1024, 64)},
	{"indexed16K", shuffled(256, 16<<10)},
	{"ragged", ragged(2048)},
}

// BenchmarkCopy sets each level of kernels beside a loop that calls copy for each run of a ready list.
func BenchmarkCopy(b *testing.B) {
	for _, shape := range shapes {
		l := compile(shape.Description)
		dst, src := make([]byte, l.Extent()), randomBytes(rand.New(rand.NewPCG(1, 2)), l.Extent())
		spread, packed := layout.Area{Bytes: dst, Layout: l}, layout.Area{Bytes: dst[:l.Size()]}
		for _, way := range []struct {
			name     string
			dst, src layout.Area
		}{
			{"gather", packed, layout.Area{Bytes: src, Layout: l}},
			{"scatter", spread, layout.Area{Bytes: src[:l.Size()]}},
			{"both", spread, layout.Area{Bytes: src, Layout: l}},
		} {
			name := shape.name + "/" + way.name + "/"
			b.Run(name+"loop", func(b *testing.B) { benchmarkLoop(b, way.dst, way.src) })
			kernel.EachLevel(func(level string) {
				b.Run(name+level, func(b *testing.B) {
					b.SetBytes(int64(l.Size()))
					for b.Loop() {
						layout.Copy(way.dst, 0, way.src, 0, l.Size())
					}
				})
			})
		}
	}
}

func benchmarkLoop(b *testing.B, dst, src layout.Area) {
	var runs [][3]int32
	for done := 0; done < dst.Size(); {
		to, from, n := done, done, 0
		if dst.Layout != nil {
			to, n = dst.Layout.Run(done)
		}
		if src.Layout != nil {
			from, n = src.Layout.Run(done)
		}
		runs, done = append(runs, [3]int32{int32(to), int32(from), int32(n)}), done+n
	}
	b.SetBytes(int64(dst.Size()))
	for b.Loop() {
		for _, run := range runs {
			copy(dst.Bytes[run[0]:run[0]+run[2]], src.Bytes[run[1]:])
		}
	}
}

// BenchmarkPacket is a target's and a sender's work for a packet of 4000 bytes.
func BenchmarkPacket(b *testing.B) {
	for _, shape := range shapes {
		l := compile(shape.Description)
		memory, packet := make([]byte, l.Extent()), make([]byte, layout.MaxPart+4000)
		part, n := l.AppendPart(packet[:0], 4004, 4000, layout.MaxPart)
		b.Run(shape.name+"/describe", func(b *testing.B) {
			for b.Loop() {
				l.AppendPart(packet[:0], 4004, 4000, layout.MaxPart)
			}
			b.ReportMetric(float64(len(part)), "B/part")
		})
		b.Run(shape.name+"/place", func(b *testing.B) {
			var decoder layout.Decoder
			for b.Loop() {
				part, used, err := decoder.Part(packet)
				if err != nil {
					b.Fatal(err)
				}
				layout.Area{Bytes: memory, Layout: part}.Scatter(0, packet[used:][:n])
			}
		})
	}
}
