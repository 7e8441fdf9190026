package soft

import "github.com/darter-rdma/darter/verbs"

// OutlivePeer implements driver.Classic.
func (qp *QP) OutlivePeer() {
	qp.Link.Lock()
	defer qp.Link.Unlock()
	qp.outlivesPeer = true
}

// outlive lets go of the connection to a peer that has left. As on an adapter, requests fail only at their timeout:
// programs post more than their peer waits for, and are done before that.
func (qp *QP) outlive() {
	if qp.hangUp(verbs.ErrDisconnected); qp.Send.InFlight() > 0 {
		qp.Watch()
	}
}

// SendRoom implements driver.Classic.
func (qp *QP) SendRoom() int {
	qp.Link.Lock()
	defer qp.Link.Unlock()
	if qp.Link.Outlet.SendCQ.Overfull() {
		return 0
	}
	return qp.Send.Capacity() - qp.Send.Len()
}

// DropCompletions implements driver.Classic.
func (qp *QP) DropCompletions() {
	qp.Link.Lock()
	defer qp.Link.Unlock()
	qp.Link.Outlet.SendCQ.Purge(qp.number)
	qp.Link.Outlet.RecvCQ.Purge(qp.number)
}

// Inherit implements driver.Heir.
func (m *mr) Inherit(key uint32) { m.device.regions.Rekey(&m.Entry, key) }
