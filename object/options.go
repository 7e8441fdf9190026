package object

import (
	"cmp"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/shape"
)

// LargeMember is the size in bytes from which a member is read by RDMA, and can be placed.
const LargeMember = shape.Threshold

// Options configures one receive. The zero value works.
type Options struct {
	// MaxBytes bounds the memory that an object may ask for; by default 256 MiB. It counts the
	// message, and all that the value refers to, whether that is allocated or comes from Place. So
	// it must be somewhat more than the members' sum. Beyond it, the error is [darter.ErrLimit].
	MaxBytes int
	// Place, if set, supplies the memory for each large member that a slice or a pointer refers
	// to: m.Size bytes at a multiple of m.Align, which no other member has; or nil for Go's heap.
	// An error ends the receive.
	//
	// It runs in the receiving goroutine, once the message has proved sound and before any member is
	// read. The memory stays the caller's, who keeps it for as long as the value is in use. If the
	// receive fails, its contents are undefined, but nothing writes to it any more.
	Place func(m Member) ([]byte, error)
}

// A Member is a large member that needs memory. It is a plain value.
type Member struct {
	// Size is its length in bytes.
	Size int
	// Align is what its address must be a multiple of, which is at most 8.
	Align int

	member shape.Member
}

// Path returns the way from the value to the member in Go's syntax, such as .Tensors["w"].Data,
// and is empty for the value itself. The sender chooses the keys.
func (m Member) Path() string { return m.member.Path() }

func (o Options) settle() (shape.Options, error) {
	settled := shape.Options{MaxBytes: cmp.Or(o.MaxBytes, 256<<20)}
	if o.MaxBytes < 0 {
		return settled, fmt.Errorf("%w: MaxBytes is %d, but must be positive, or 0 for the default", darter.ErrInvalid, o.MaxBytes)
	}
	if place := o.Place; place != nil {
		settled.Place = func(m shape.Member) ([]byte, error) { return place(Member{m.Size, m.Align, m}) }
	}
	return settled, nil
}
