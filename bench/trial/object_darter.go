package main

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/object"
)

const objectTag = 1

type darterCourier struct{ peer *darter.Peer }

func (c darterCourier) send(v *value) error {
	return object.Send(context.Background(), c.peer, objectTag, v)
}

// receive supplies the slices that v has, as gob reuses them.
func (c darterCourier) receive(v *value) error {
	var options object.Options
	if free := v.Slices; free != nil {
		options.Place = func(m object.Member) (memory []byte, _ error) {
			if len(free) == 0 {
				return nil, fmt.Errorf("%w: the value has a member too many, %s", errMismatch, m.Path())
			}
			memory, free = free[0], free[1:]
			return memory, nil
		}
	}
	return object.Recv(context.Background(), c.peer, objectTag, v, options)
}

func newDarterShipper(s spec, node *darter.Node, peer *darter.Peer) (side, error) {
	if s.memory == heap {
		return newShipper(s, darterCourier{peer}, nil), nil
	}
	region, err := node.Alloc(s.size)
	if err != nil {
		return nil, err
	}
	return newShipper(s, darterCourier{peer}, region.Bytes()), nil
}

func initiateDarterObject(s spec, address string) (side, error) {
	node, peer, err := dialPeer(s, address)
	if err != nil {
		return nil, err
	}
	return newDarterShipper(s, node, peer)
}

func respondToDarterObject(s spec, announce func(string)) (side, error) {
	node, peer, err := acceptPeer(s, announce)
	if err != nil {
		return nil, err
	}
	return newDarterShipper(s, node, peer)
}
