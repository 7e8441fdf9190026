package iwarp

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// A medley is a stream with a message of every kind, played again and again on one
// connection.
type medley struct {
	*exposed
	size                           int // of each payload
	rounds                         uint64
	target, inbox, sink, word, old *verbs.MR
}

func newMedley(t *testing.T, crc bool, size int) *medley {
	x := newExposed(t, unix.SOCK_STREAM, crc)
	return &medley{exposed: x, size: size, target: x.blank(size), inbox: x.blank(size), sink: x.blank(size), word: x.blank(8), old: x.blank(8)}
}

// scattered returns a region as a list, so that cuts fall around its seams too.
func scattered(mr *verbs.MR) []verbs.Piece {
	n := len(mr.Bytes())
	return []verbs.Piece{mr.Slice(0, 7), mr.Slice(7, 0), mr.Slice(7, n-12), mr.Slice(n-5, 5)}
}

// round hands the stream to deliver, checks its effects, and returns where each
// frame ended.
func (m *medley) round(deliver func(stream []byte)) (ends []int) {
	p := m.p
	m.postRecv(nil)
	m.postRecv(scattered(m.inbox))
	m.post(verbs.SendRequest{Op: verbs.OpRead, Local: scattered(m.sink), Remote: elsewhere},
		verbs.SendRequest{Op: verbs.OpFetchAdd, Local: allOf(m.old), Remote: elsewhere})
	_, sink := p.expectRead()
	id := p.expectAtomic()

	data := noise(m.size+2, byte(m.rounds))
	written, sent, fetched := data[:m.size], data[1:][:m.size], data[2:]
	writeHead, writeRest := taggedSegment(rdmap.Write, m.target.Remote(0), written).cut(m.size - 1)
	immediate := p.message(rdmap.Immediate, binary.BigEndian.AppendUint64(nil, m.rounds))
	sendHead, sendRest := p.message(rdmap.SendSolicited, sent).cut(2)
	var stream []byte
	for _, s := range []segment{
		writeHead, writeRest, immediate, sendHead, sendRest, taggedSegment(rdmap.ReadResponse, sink, fetched),
		p.atomicResult(id, m.rounds), p.read(m.target.Remote(0), 3), p.fetchAdd(m.word.Remote(0), 1),
	} {
		stream = append(stream, p.encode(s)...)
		ends = append(ends, len(stream))
	}
	deliver(stream)

	m.expect(m.arrivals, verbs.Completion{Op: verbs.OpRecvWrite, Len: m.size, Immediate: uint32(m.rounds)})
	m.expect(m.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: m.size, Solicited: true})
	m.expect(m.sends, verbs.Completion{Op: verbs.OpRead, Len: m.size})
	m.expect(m.sends, verbs.Completion{Op: verbs.OpFetchAdd, Len: 8})
	p.expectTagged(rdmap.ReadResponse, elsewhere, written[:3])
	p.expect(rdmap.AtomicResponse)
	m.expectContent(m.target, written)
	m.expectContent(m.inbox, sent)
	m.expectContent(m.sink, fetched)
	m.expectContent(m.old, nativeWord(m.rounds))
	m.rounds++
	m.expectContent(m.word, nativeWord(m.rounds))
	return ends
}

func TestSplitStream(t *testing.T) {
	// Far from both ends of a large frame, one cut is like another, and delivery
	// byte by byte covers them.
	const near = glance + 64
	for name, size := range map[string]int{"small": 33, "large": minDirect + 5} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutCRC(t, func(t *testing.T, crc bool) {
				m := newMedley(t, crc, size)
				ends := m.round(func(stream []byte) {
					for b := range slices.Chunk(stream, 1) {
						m.feed(b)
					}
				})
				for cut := 1; cut < ends[len(ends)-1]; cut++ {
					if cut > near && !slices.ContainsFunc(ends, func(end int) bool { return max(cut-end, end-cut) <= near }) {
						continue
					}
					m.round(func(stream []byte) {
						m.feed(stream[:cut])
						m.feed(stream[cut:])
					})
				}
			})
		})
	}
}
