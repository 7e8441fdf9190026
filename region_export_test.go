package darter

// Unmap does what Close does just before it takes the region out of the node's index.
func (r *Region) Unmap() error { return r.deregister() }
