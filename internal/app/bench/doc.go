// Package bench measures Darter between two processes, through its public API.
//
// The initiator ([Session]) chooses the cases and holds the clock; the responder
// ([Listener], or [ServeParent] in a child process) plays the other side. They
// agree on each step over a control connection, which carries no measured data.
//
// A case has a data connection of its own, and three rounds: a warm-up, the timed
// run, and one operation alone. Before each round the sources get a new filling
// and the destinations its complement; after it, both sides check what arrived.
//
// An endpoint is one side of a case: a link on the package verbs, and a peering or
// a conduit on the package darter.
//
// A payload in blocks is checked block by block, and so are the gaps between them.
//
// [AllToAll] alone runs among the ranks of a job ([RunJob]), with rank 0 as the initiator.
//
// The measuring loops are in the op_*.go files. But for object's they allocate nothing,
// and like ucx_perftest they reuse one source and one destination on each side.
package bench
