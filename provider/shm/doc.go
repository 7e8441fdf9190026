// Package shm is the provider for processes on one Linux host, in one network
// namespace. They needn't be related, and need no privilege.
//
// A connection is a pair of rings in anonymous shared memory, and a Unix socket
// that wakes a sleeping peer and reports a dead one. Nothing has a name in a file
// system, so a killed process leaves nothing behind.
//
// Between processes of one user, memory from [verbs.PD.Alloc] is mapped into the
// peer, which reads, writes and runs atomics on it directly. Large transfers of
// other memory take one copy if the kernel lets the peer read this process.
// Everything else is copied through the rings, and checked by its owner.
//
// Datagrams go through a ring that each receiving queue pair has for each user that sends
// to it. A device has one GID, which names its user and is otherwise random. Multicast
// reaches this host only.
//
// Addresses are a local IP address and a port, in a port space of their own, where a
// port has one listener.
//
// It needs Linux. Elsewhere Open returns an error.
package shm
