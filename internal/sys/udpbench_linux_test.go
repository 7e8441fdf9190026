package sys

import (
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
)

func BenchmarkUDPEmptyPoll(b *testing.B) {
	for _, offer := range []int{1, readBatch} {
		b.Run(fmt.Sprint("offer=", offer), func(b *testing.B) {
			r := NewUDPReader(openUDP(b, loopback4, 0))
			for b.Loop() {
				r.offer = offer
				r.Read()
			}
		})
	}
}

// A batchShape is a batch of datagrams, each with a number of packets of a size.
type batchShape struct{ datagrams, packets, size int }

func (s batchShape) String() string { return fmt.Sprintf("%dx%dx%d", s.datagrams, s.packets, s.size) }

func (s batchShape) batch(d Datagram) []Datagram {
	d.Bytes, d.Segment = make([]byte, s.packets*s.size), s.size
	return slices.Repeat([]Datagram{d}, s.datagrams)
}

// take polls for a batch's bytes, unless it is told to stop.
func (s batchShape) take(r *UDPReader, stop *atomic.Bool) {
	for left := s.datagrams * s.packets * s.size; left > 0 && !stop.Load(); {
		batch, _ := r.Read()
		for i := range batch {
			left -= len(batch[i].Bytes)
		}
	}
}

// BenchmarkUDPCost is the work of both ends, on one core.
func BenchmarkUDPCost(b *testing.B) {
	for _, a := range arrangements {
		for _, shape := range []batchShape{
			{1, 1, 40}, {1, 2, 40}, {2, 1, 40}, {16, 1, 40}, {1, 16, 40}, {1, 64, 40},
			{1, 1, 4112}, {15, 1, 4112}, {1, 15, 4112}, {8, 15, 4112}, {1, 62, 1040},
		} {
			b.Run(fmt.Sprint(a.name, "/", shape), func(b *testing.B) {
				sender, receiver, d := a.open(b)
				w, r, batch := new(UDPWriter), NewUDPReader(receiver), shape.batch(d)
				var never atomic.Bool
				b.SetBytes(int64(len(batch) * len(batch[0].Bytes)))
				for b.Loop() {
					writeAll(b, w, sender, batch...)
					if r.offer = readBatch; len(batch) == 1 {
						r.offer = 1 // as after an empty poll
					}
					shape.take(r, &never)
				}
			})
		}
	}
}

// BenchmarkUDPRoundTrip needs two idle cores.
func BenchmarkUDPRoundTrip(b *testing.B) {
	for _, a := range arrangements {
		for _, shape := range []batchShape{{1, 1, 40}, {1, 2, 40}, {2, 1, 40}} {
			b.Run(fmt.Sprint(a.name, "/", shape), func(b *testing.B) {
				near, far, d := a.open(b)
				var stop atomic.Bool
				done := make(chan struct{})
				go func() {
					defer close(done)
					w, r := new(UDPWriter), NewUDPReader(far)
					batch := shape.batch(Datagram{Local: a.to, Remote: netip.AddrPortFrom(a.from, near.Addr().Port())})
					for shape.take(r, &stop); !stop.Load(); shape.take(r, &stop) {
						if sent, err := w.Write(far, batch); sent < len(batch) {
							b.Error("the echo wasn't sent:", err)
							stop.Store(true)
						}
					}
				}()
				defer func() { stop.Store(true); <-done }()
				w, r, batch := new(UDPWriter), NewUDPReader(near), shape.batch(d)
				for b.Loop() {
					writeAll(b, w, near, batch...)
					shape.take(r, &stop)
				}
			})
		}
	}
}
