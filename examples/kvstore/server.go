package main

import (
	"context"
	"errors"
	"log"
	"sync"

	"github.com/darter-rdma/darter"
)

const (
	keyTag   = iota // server to client: the key that opens the table
	setTag          // client to server: a slot
	replyTag        // server to client: nothing, or the text of an error
)

// A server owns the table. It runs no code for a read.
type server struct {
	key     darter.Key
	table   []byte
	writing sync.Mutex // orders the updates; readers never take it
}

func newServer(node *darter.Node) (*server, error) {
	region, err := node.Alloc(slotCount * slotSize)
	if err != nil {
		return nil, err
	}
	table, free := region.Bytes(), entry{}.encode()
	for offset := 0; offset < len(table); offset += slotSize {
		copy(table[offset:], free[:])
	}
	grant, err := region.Grant(0, len(table), darter.Read)
	if err != nil {
		return nil, err
	}
	return &server{key: grant.Key(), table: table}, nil
}

// serve returns when ctx ends or the listener closes. The table is freed with the
// node, so that must stay open until then.
func (s *server) serve(ctx context.Context, listener *darter.Listener) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		peer, err := listener.Accept(ctx)
		if err != nil {
			return
		}
		clients.Go(func() {
			if err := s.serveClient(ctx, peer); ctx.Err() == nil && !errors.Is(err, darter.ErrDisconnected) {
				log.Printf("dropped %v: %v", peer, err)
			}
			_ = peer.Close()
		})
	}
}

func (s *server) serveClient(ctx context.Context, peer *darter.Peer) error {
	key, err := s.key.MarshalBinary()
	if err != nil {
		return err
	}
	if err := peer.Send(ctx, keyTag, key); err != nil {
		return err
	}
	for {
		var update slot
		if _, err := peer.Recv(ctx, setTag, update[:]); err != nil {
			return err
		}
		var reply []byte
		if err := s.set(&update); err != nil {
			reply = []byte(err.Error())
		}
		if err := peer.Send(ctx, replyTag, reply); err != nil {
			return err
		}
	}
}

func (s *server) set(update *slot) error {
	e, err := update.decode()
	if err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	for offset := range offsets(e.key) {
		place := (*slot)(s.table[offset:])
		old, err := place.decode()
		if err != nil {
			return err
		}
		if old.key == e.key || old.key == "" {
			*place = *update
			return nil
		}
	}
	return errFull
}
