package region

import (
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Fault is the reason that an access is refused.
type Fault uint8

// The faults, in the order in which they are checked.
const (
	Allowed Fault = iota
	WrongKey
	WrongDomain
	NoRight
	OutOfBounds
	Misaligned
)

// String describes the fault.
func (f Fault) String() string {
	return [...]string{
		"allowed", "the key is unknown or revoked", "the key is for another domain or queue pair",
		"the key or queue pair lacks the right", "the range is out of bounds", "the word isn't aligned to 8 bytes",
	}[f]
}

// A View is a table as one queue pair sees it. It belongs to the owner of the
// connection.
type View struct {
	table  *Table
	domain Domain
	qp     uint32
	// The regions that last passed Local, without and with LocalWrite.
	source, sink *Entry
	// Rights is the most that the peer may do through this queue pair.
	Rights verbs.Access
	// Loans are slices that this end's requests use without a region, by way of Loan.
	Loans [][]byte
}

// loanKey has the index zero, so no table gives it out, and no peer can use it.
const loanKey = 1

// loanShift leaves room for the offset in any slice.
const loanShift = 48

// onLoan stands for the region of every loan.
var onLoan Entry

// Loan returns the piece that names the first n bytes of Loans[i].
func Loan(i, n int) verbs.Piece {
	return verbs.Piece{Addr: uint64(i) << loanShift, Len: n, Key: loanKey}
}

func (v *View) loan(piece verbs.Piece) ([]byte, *Entry) {
	i, offset := piece.Addr>>loanShift, piece.Addr%(1<<loanShift)
	if piece.Key != loanKey || i >= uint64(len(v.Loans)) || offset+uint64(piece.Len) > uint64(len(v.Loans[i])) {
		return nil, nil
	}
	return v.Loans[i][offset:][:piece.Len], &onLoan
}

// View returns the view of the queue pair with the given number.
func (t *Table) View(domain Domain, qp uint32) View {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reserve()
	none := new(Entry)
	return View{table: t, domain: domain, qp: qp, source: none, sink: none}
}

// slice returns n bytes at addr, if the entry covers them.
func (e *Entry) slice(addr uint64, n int) ([]byte, bool) {
	offset, size := addr-e.Addr, uint64(len(e.Bytes))
	if offset > size || uint64(n) > size-offset {
		return nil, false
	}
	return e.Bytes[offset : offset+uint64(n)], true
}

// Local returns a piece's bytes and region, or a nil region if the piece is wrong
// or lacks the rights in need.
func (v *View) Local(piece verbs.Piece, need verbs.Access) ([]byte, *Entry) {
	e := v.table.slot(piece.Key).Load()
	if e == nil || e.Kind != Region {
		return v.loan(piece)
	}
	if e.enlist(v.qp); e.live.Load() != uint64(piece.Key) || e.Domain != v.domain || e.Access&need != need {
		return v.loan(piece)
	}
	b, ok := e.slice(piece.Addr, piece.Len)
	if !ok {
		return nil, nil
	}
	if need == verbs.LocalWrite {
		v.sink = e
	} else {
		v.source = e
	}
	return b, e
}

// RecentSource is a shortcut to Local, for a piece of the region that was last read.
// For any other it returns nil.
func (v *View) RecentSource(piece *verbs.Piece) []byte { return v.source.piece(piece) }

// RecentSink is RecentSource for the region that was last written.
func (v *View) RecentSink(piece *verbs.Piece) []byte { return v.sink.piece(piece) }

func (e *Entry) piece(p *verbs.Piece) []byte {
	if offset := p.Addr - e.Addr; e.live.Load() == uint64(p.Key) && offset < uint64(len(e.Bytes)) {
		if b := e.Bytes[offset:]; uint(p.Len) <= uint(len(b)) {
			return b[:p.Len]
		}
	}
	return nil
}

// Remote returns the n bytes that the peer asks for. Zero bytes need no key, and
// have no entry.
func (v *View) Remote(at verbs.Remote, n int, need verbs.Access) ([]byte, *Entry, Fault) {
	if n == 0 {
		return nil, nil, Allowed
	}
	e := v.table.slot(at.Key).Load()
	if e == nil {
		return nil, nil, WrongKey
	}
	e.enlist(v.qp)
	live := e.live.Load()
	switch {
	case live == dead || uint32(live) != at.Key:
		return nil, nil, WrongKey
	case e.Domain != v.domain || e.Kind == Window && uint32(live>>32) != v.qp:
		return nil, nil, WrongDomain
	case e.Access&v.Rights&need == 0:
		return nil, nil, NoRight
	}
	b, ok := e.slice(at.Addr, n)
	if !ok {
		return nil, nil, OutOfBounds
	}
	return b, e, Allowed
}

// Word returns the 8 bytes that the peer's atomic is for.
func (v *View) Word(at verbs.Remote) ([]byte, *Entry, Fault) {
	b, e, fault := v.Remote(at, 8, verbs.RemoteAtomic)
	if fault == Allowed && (at.Addr|sys.Address(b))%8 != 0 {
		return nil, nil, Misaligned
	}
	return b, e, fault
}

// Check reports whether every piece that isn't empty is valid.
func (v *View) Check(pieces []verbs.Piece, need verbs.Access) bool {
	for _, piece := range pieces {
		if _, e := v.Local(piece, need); e == nil && piece.Len > 0 {
			return false
		}
	}
	return true
}
