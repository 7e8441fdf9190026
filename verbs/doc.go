// Package verbs is Darter's transport-independent RDMA model. A program opens a
// [Device] through a provider, such as shm.Open or iwarp.Open, and from there on
// runs unchanged on any of them.
//
// # Objects
//
// A [PD] groups the memory ([MR], [MW]) and the queue pairs that may use it. A
// [QP] is one end of a reliable connection, or else sends a [Datagram] to wherever an
// [AH] leads. Requests posted to it finish with a [Completion] on a [CQ].
// Queue pairs can draw their receives from one [SRQ].
// Every object must be closed, and closing one that another still uses fails
// with [ErrInUse]. Closing twice is harmless.
//
// # Ownership
//
// The slices of requests and their inline data are the caller's again when a
// post returns. The memory that a request's pieces name belongs to the device
// until that request, or a later one on the same queue, completes, or until the
// queue pair is closed or reset.
//
// # Ordering
//
// A queue pair executes requests in the order of posting and completes them in
// that order. A message is received only after every earlier write is in the
// peer's memory, and the last byte of a write lands last. A request may start
// before an earlier read or atomic has finished, unless it has the [Fence] flag.
//
// # Progress
//
// [CQ.Poll] and [CQ.Wait] move the data themselves. When nobody calls them the
// device carries on in the background, so a peer's reads and writes complete
// while this program sleeps.
//
// # Concurrency
//
// All handles are safe for concurrent use. Posting and polling allocate nothing, once
// a connection has met a region, except for patterns on a device without
// [Capabilities.Patterns]. The slices passed to them escape, so reuse those.
//
// # Debugging
//
// With DARTER_DEBUG=refs in the environment, errors about objects in use say
// where each was made. DARTER_LOG=debug logs to standard error.
package verbs
