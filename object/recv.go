package object

import (
	"context"
	"fmt"
	"reflect"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/shape"
)

// Recv waits for the peer's oldest message with a tag, builds a new value from it, and stores that in
// *value. It reuses nothing of the old one, and on any error leaves it untouched.
//
// A message that has been matched is used up, whatever the outcome. If ctx ends, an object without
// large members is either received or left for the next call. One that has them may be given up
// half way, and its Send then fails too.
func Recv[T any](ctx context.Context, peer *darter.Peer, tag uint64, value *T, options Options) error {
	if peer == nil {
		return errNoPeer
	}
	r, err := prepare(reflect.ValueOf(value), options)
	if err != nil {
		return err
	}
	claim, err := nodeOf(peer).Probe(ctx, darter.Match{Peer: peer, Tag: tag})
	if err != nil {
		return err
	}
	return r.take(ctx, claim)
}

// Take is [Recv] for a message that a probe has claimed, and so serves for any peer and any tag. It
// uses the claim up, whatever the outcome.
func Take[T any](ctx context.Context, claim *darter.Claim, value *T, options Options) error {
	if claim == nil || claim.Peer == nil {
		return fmt.Errorf("%w: there is no claim; get one from Node.Probe", darter.ErrInvalid)
	}
	r, err := prepare(reflect.ValueOf(value), options)
	if err != nil {
		borrowerOf(claim).Return(false)
		return err
	}
	return r.take(ctx, claim)
}

// A receive has arguments that are in order.
type receive struct {
	value   reflect.Value
	typ     *shape.Type
	options shape.Options
}

func prepare(value reflect.Value, options Options) (r receive, err error) {
	r.value = value
	if r.typ, err = typeOf(value); err == nil {
		r.options, err = options.settle()
	}
	return r, err
}

func (r *receive) take(ctx context.Context, claim *darter.Claim) error {
	from := &source{borrower: borrowerOf(claim)}
	if r.options.Place != nil {
		r.options.Hold = from.borrower.Hold
	}
	satisfied := false
	defer func() { from.borrower.Return(satisfied) }() // also if Place or a type's method panics
	err := r.typ.Decode(ctx, from, claim.Len, r.value, r.options)
	if satisfied = err == nil; satisfied || from.err != nil {
		return err
	}
	return fmt.Errorf("peer %v: %w", claim.Peer, err)
}

// A source is a claimed message as the codec reads it.
type source struct {
	borrower loan.Borrower
	err      error // of package darter, which has named the peer
}

func (s *source) Head(ctx context.Context, buf []byte) error {
	s.err = s.borrower.Head(ctx, buf)
	return s.err
}

func (s *source) Read(ctx context.Context, parts []loan.Part) error {
	s.err = s.borrower.Read(ctx, parts)
	return s.err
}
