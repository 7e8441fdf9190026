package main

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/darter-rdma/darter"
)

const loopback = "127.0.0.1:0"

// sockets is a network of the package net.
type sockets struct{ network, local string }

var (
	unixSockets = sockets{"unix", fmt.Sprint("@darter-trial-", os.Getpid())} // abstract, so it leaves no file
	tcpSockets  = sockets{"tcp", loopback}
)

func (n sockets) listen(spec) (net.Listener, error) { return net.Listen(n.network, n.local) }

func (n sockets) dial(_ spec, address string) (net.Conn, error) { return net.Dial(n.network, address) }

func (s spec) openNode() (*darter.Node, error) {
	return darter.Open(darter.Options{Transport: s.transport})
}

func listenDarter(s spec) (net.Listener, error) {
	node, err := s.openNode()
	if err != nil {
		return nil, err
	}
	return node.ListenStream(loopback)
}

func dialDarter(s spec, address string) (net.Conn, error) {
	node, err := s.openNode()
	if err != nil {
		return nil, err
	}
	return node.DialStream(context.Background(), address)
}

func dialPeer(s spec, address string) (*darter.Node, *darter.Peer, error) {
	node, err := s.openNode()
	if err != nil {
		return nil, nil, err
	}
	peer, err := node.Dial(context.Background(), address)
	return node, peer, err
}

func acceptPeer(s spec, announce func(string)) (*darter.Node, *darter.Peer, error) {
	node, err := s.openNode()
	if err != nil {
		return nil, nil, err
	}
	listener, err := node.Listen(loopback)
	if err != nil {
		return nil, nil, err
	}
	announce(listener.Addr().String())
	peer, err := listener.Accept(context.Background())
	return node, peer, err
}

// reap waits for completions, all of which must be successes, and returns their number.
func reap(ctx context.Context, queue *darter.Queue, completions []darter.Completion) (int, error) {
	n, err := queue.Wait(ctx, completions)
	for i := 0; i < n && err == nil; i++ {
		err = completions[i].Err
	}
	return n, err
}
