package darter

import "github.com/darter-rdma/darter/internal/msg/memlock"

// AssumeLockedMemoryLimit makes a node that has no region yet independent of the process's limit.
func (n *Node) AssumeLockedMemoryLimit(bytes uint64) { n.share = memlock.Of(bytes) }

// HoldRegistrations stands for a registration that takes until release is called.
func (n *Node) HoldRegistrations() (release func()) {
	n.waking.RLock()
	return n.waking.RUnlock
}
