package main

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter"
)

// A client is a connection to the store, for one goroutine at a time.
type client struct {
	peer  *darter.Peer
	table darter.Key
}

func dial(ctx context.Context, node *darter.Node, address string) (*client, error) {
	peer, err := node.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c, key := &client{peer: peer}, make([]byte, darter.KeySize)
	msg, err := peer.Recv(ctx, keyTag, key)
	if err == nil {
		err = c.table.UnmarshalBinary(key[:msg.Len])
	}
	if err != nil {
		_ = peer.Close()
		return nil, err
	}
	return c, nil
}

// get reads a value straight from the server's memory.
func (c *client) get(ctx context.Context, key string) (string, error) {
	for offset := range offsets(key) {
		switch e, err := c.readSlot(ctx, offset); {
		case err != nil:
			return "", err
		case e.key == "":
			return "", errNotFound
		case e.key == key:
			return e.value, nil
		}
	}
	return "", errNotFound
}

// readSlot reads again for as long as it catches the server in an update.
func (c *client) readSlot(ctx context.Context, offset int) (entry, error) {
	var s slot
	for ctx.Err() == nil {
		if err := c.peer.Get(ctx, s[:], c.table.At(offset)); err != nil {
			return entry{}, err
		}
		if e, err := s.decode(); err == nil {
			return e, nil
		}
	}
	return entry{}, ctx.Err()
}

// set asks the server to store a value, and waits until it has.
func (c *client) set(ctx context.Context, key, value string) error {
	if key == "" || len(key)+len(value) > maxEntry {
		return fmt.Errorf("a key needs at least one byte, and with its value at most %d", maxEntry)
	}
	update := entry{key, value}.encode()
	if err := c.peer.Send(ctx, setTag, update[:]); err != nil {
		return err
	}
	reply := make([]byte, 128)
	msg, err := c.peer.Recv(ctx, replyTag, reply)
	if err != nil {
		_ = c.peer.Close() // a late reply would be taken for the next one
		return err
	}
	if msg.Len > 0 {
		return fmt.Errorf("the server refused: %q", reply[:msg.Len])
	}
	return nil
}
