// Package darter moves data between processes, as fast as the path between them allows: tagged
// messages, remote memory and streams, on shared memory, TCP, RoCE or an RDMA adapter.
//
// A program opens a [Node], and gets a [Peer] by [Node.Dial] or [Listener.Accept]. Every connection
// begins on the listener's one TCP port, and then takes the best transport that both ends can use.
// docs/messaging.md is the manual.
//
// # Messages
//
// [Peer.Send] sends any []byte under a tag. [Peer.Recv] and [Node.Recv] take the oldest message
// that matches, so messages with one sender and one tag are received in order. A message that comes
// before its receive waits, within the bounds in [Options].
//
// # Remote memory
//
// A [Grant] opens part of a [Region] to whoever has its [Key]. [Peer.Put], [Peer.Get] and the
// atomics then reach it with no help from the program that owns it.
//
// # Waiting
//
// Calls that block take a context. When one returns, for whatever reason, its buffer is the
// caller's again. If the context ends, an operation that hasn't started is simply dropped. One that
// has started gets two seconds to end, and only after those costs the connection. No call is needed
// for progress: the node's own goroutines take over when nobody waits.
//
// A [Queue] is the pipelined form of all operations, and a [Steering] spreads messages over several
// queues by a rule.
//
// # Closing
//
// [Node.Close] closes all that the node has made, and delivers what was reported as sent, so call it
// before the program exits. A second Close is harmless, though a [Stream] reports it, as any net.Conn does.
//
// # Many peers
//
// With [Sharing], peers have no connection of their own until they are busy.
//
// # Streams
//
// [Node.ListenStream] and [Node.DialStream] give a [net.Listener] and a [net.Conn].
package darter
