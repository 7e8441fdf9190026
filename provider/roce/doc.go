// Package roce is the provider that speaks RoCEv2, InfiniBand's transport over UDP, from an ordinary
// socket. It needs no adapter, module or privilege, and is tested against itself and Linux's rxe.
//
// A device has one UDP port, which it takes at first need. Only the standard port, 4791, reaches other
// stacks, so processes on one host each need an address of their own for that. Between Darter ends any
// port works.
//
// Nothing is authenticated or encrypted. Whoever can send from a peer's address, as every process on its
// host can, and guess a queue pair's number and a sequence number, can act as that peer.
//
// It needs Linux. Elsewhere Open returns an error.
package roce
