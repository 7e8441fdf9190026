package mux

import (
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
)

// A Path takes datagrams to one peer, or loses them. They may wait until its network is flushed.
type Path interface {
	// Room reports whether a datagram would be taken just now.
	Room() bool
	// Open starts a datagram of n bytes, and returns them. Seal follows before any other call.
	Open(n int) []byte
	// Seal sends the open datagram, or unless keep drops it.
	Seal(keep bool)
	// Close releases the path, once what has been sealed has gone.
	Close()
}

// Ends is a connection as its datagrams name it. It belongs to the owner of that connection.
type Ends struct {
	Path      Path
	Own, Peer wire.ID
}

// Open implements reliable.Framer.
func (e *Ends) Open(p *ib.Packet, n int) (payload []byte) {
	b := e.Path.Open(wire.HeaderSize + p.Opcode.Size(n))
	wire.Header{Kind: wire.Packet, To: e.Peer, From: e.Own}.Put(b)
	return p.Put(b[wire.HeaderSize:], n)
}

// Seal implements reliable.Framer.
func (e *Ends) Seal(keep bool) { e.Path.Seal(keep) }

// Tell sends a datagram that is no packet.
func (e *Ends) Tell(kind wire.Kind, payload []byte) {
	b := e.Path.Open(wire.HeaderSize + len(payload))
	wire.Header{Kind: kind, To: e.Peer, From: e.Own}.Put(b)
	copy(b[wire.HeaderSize:], payload)
	e.Path.Seal(true)
}
