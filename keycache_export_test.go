package darter

// KeysRemembered returns the size of the peer's cache of keys.
func (p *Peer) KeysRemembered() int {
	p.lock()
	defer p.unlock()
	return len(p.keys)
}
