//go:build linux

package cmid

import (
	"context"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

const (
	// confirmationWait bounds the wait for a peer to confirm a disconnection. Linux does so only when its program disconnects too.
	confirmationWait = 2 * time.Second
	// timewait is the time between Disconnected and TimewaitExit.
	timewait = 500 * time.Millisecond
	// stopCheck is how often hangUp looks at a queue pair that is stopping.
	stopCheck = 50 * time.Microsecond
)

// Disconnect ends a connection, or the attempt to make one. It reports whether Disconnected is yet to be taken,
// which comes once for each connection, whoever has ended it.
func (id *ID) Disconnect() (pending bool, _ error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state < connecting || id.state == closed {
		return false, id.errState(stateNames[connected])
	}
	early := id.state == connecting && id.service == verbs.Reliable
	if id.abandonHandshake(); id.state == connected {
		id.hangUp()
	} else if early && id.state == finished && !id.owesDisconnected {
		id.stopQP()
		id.finishConnection()
	}
	return id.owesDisconnected, nil
}

// hangUp returns when the queue pair has stopped, and leaves the wait for the peer to the background.
func (id *ID) hangUp() {
	id.state, id.owesDisconnected = disconnecting, true
	qp, done := id.qp, make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), confirmationWait)
		defer cancel()
		if err := qp.Disconnect(ctx); err != nil {
			id.options.Logger.Info("disconnected without the peer's confirmation", "qp", qp.Number(), "cause", err)
		}
		close(done)
		id.mu.Lock()
		defer id.mu.Unlock()
		if id.state == disconnecting {
			id.finishConnection()
		}
	}()
	for qp.Query().State == verbs.StateReadyToSend {
		select {
		case <-done:
			return
		case <-time.After(stopCheck):
		}
	}
}

// noteLoss is called when a queue pair has left its connection, or the program has taken it out of a handshake.
func (id *ID) noteLoss(qp *verbs.QP) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if qp != id.qp {
		return
	}
	switch id.lost = true; {
	case id.state == connecting:
		id.abandon()
	case id.state == connected && id.accepting > 0:
		// The client may have had that acceptance, and only then have ended this connection. Servers count on the order.
		id.belated = append(id.belated, id)
	case id.state == connected:
		id.finishConnection()
	}
}

func (m *Manager) endAccept() {
	for _, id := range m.belated {
		if id.state == connected {
			id.finishConnection()
		}
	}
	m.accepting, m.belated = m.accepting-1, nil
}

func (id *ID) finishConnection() {
	id.state, id.owesDisconnected = finished, true
	if id.report(Event{Kind: Disconnected}); id.view.Device.Wire() == "iwarp" {
		return
	}
	time.AfterFunc(timewait, func() {
		id.mu.Lock()
		defer id.mu.Unlock()
		if id.state != closed {
			id.report(Event{Kind: TimewaitExit})
		}
	})
}
