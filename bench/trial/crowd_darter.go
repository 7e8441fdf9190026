package main

import (
	"context"

	"github.com/darter-rdma/darter"
)

// A tagLane is one tag of a peer.
type tagLane struct {
	peer *darter.Peer
	tag  uint64
}

func (l *tagLane) send(buf []byte) error { return l.peer.Send(context.Background(), l.tag, buf) }

func (l *tagLane) receive(buf []byte) (int, error) {
	m, err := l.peer.Recv(context.Background(), l.tag, buf)
	return m.Len, err
}

func tagLanes(peer *darter.Peer) []lane {
	var lanes []lane
	for tag := range uint64(crowdSize) {
		lanes = append(lanes, &tagLane{peer, tag})
	}
	return lanes
}

func initiateDarterCrowd(s spec, address string) (side, error) {
	_, peer, err := dialPeer(s, address)
	return newCrowd(s, tagLanes(peer)), err
}

func respondToDarterCrowd(s spec, announce func(string)) (side, error) {
	_, peer, err := acceptPeer(s, announce)
	return newCrowd(s, tagLanes(peer)), err
}
