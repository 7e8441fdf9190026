// Package dat is the Direct Access Transport model, version 2.0, on any device of package verbs.
// [Open] finds an interface adapter by its name in the registry, and [NewIA] makes one of a device.
//
// # Objects
//
// An [IA] is the root of all others. A [PZ] groups memory ([LMR], [RMR]) with the endpoints that may use
// it. An [EP] is one end of a connection, and can draw its receives from an [SRQ]. It connects to a
// [ServicePoint], whose program answers the [CR]. Whatever takes time ends with an [Event] on an [EVD],
// and one [CNO] can watch many of those. Every object must be closed, unless [IA.Abort] closes them all.
//
// # Errors
//
// Every error wraps one of DAT's return codes, a [Code], and [Return] gives it with its [Subtype].
// On an object that is nil or closed, every call that can fail returns [ErrInvalidHandle], Close too.
//
// # Ownership
//
// The slices passed to a call are the caller's again when it returns. The memory that a transfer names
// belongs to the adapter until that transfer, or a later one of the same endpoint and direction, has
// completed.
//
// # Concurrency
//
// All objects are safe for concurrent use, but an EVD has at most one waiter. Posting on a connected
// endpoint, dequeuing and waiting allocate nothing.
package dat
