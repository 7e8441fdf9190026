//go:build linux

package roce

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// Out of band the ends exchange no packet to connect, and none to part. Neither knows what the other
// is, so both keep to the standard.

// usualMTU is for a peer that gives none. It is what fits Ethernet.
const usualMTU = 1024

func (q *qp) Address() (verbs.QPAddress, error) {
	p, err := q.device.needPort()
	if err != nil {
		return verbs.QPAddress{}, err
	}
	home, mtu, err := q.device.home()
	q.Link.Lock()
	defer q.Link.Unlock()
	return verbs.QPAddress{GID: home.As16(), QPN: q.Number(), PSN: q.firstPSN, UDPPort: p.number, MTU: uint16(mtu)}, err
}

func (q *qp) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	var t terms
	var err error
	if mask&verbs.AttrPeer != 0 {
		t, err = q.termsWith(attrs.Peer, attrs.Source)
	}
	if err == nil {
		err = q.QP.Modify(attrs, mask)
	}
	q.Link.Lock()
	defer q.Link.Release()
	switch {
	case err != nil:
	case mask&verbs.AttrPeer != 0 && q.Session() != nil:
		t.sendPSN, t.peerReads = q.firstPSN, q.Attrs.MaxPeerReads
		c := q.newConn(t)
		err = q.Attach(c, nil)
		c.open()
	case mask&verbs.AttrState != 0 && attrs.State == verbs.StateReset:
		q.firstPSN = randomPSN()
	}
	return err
}

// SetPSN implements driver.Numbered.
func (q *qp) SetPSN(psn uint32) {
	q.Link.Lock()
	defer q.Link.Unlock()
	if q.Attrs.State >= verbs.StateReadyToSend {
		return
	}
	q.firstPSN = psn & ib.NumberMask
	switch c := q.Conn().(type) {
	case *conn:
		c.Machine.StartAt(q.firstPSN)
	case *station:
		c.psn = q.firstPSN
	}
}

// Disconnect first takes what has arrived. The program may have heard by other means that the peer has gone,
// and that news can overtake the peer's last acknowledgement.
func (q *qp) Disconnect(ctx context.Context) error {
	q.Link.Lock()
	c, _ := q.Conn().(*conn)
	if q.Link.Unlock(); c != nil && c.record == nil {
		c.port.office.Link.Lock()
		c.port.catchUp()
		c.port.office.Link.Release()
		q.Link.Lock()
		c.takeLast()
		q.Link.Release()
	}
	return q.QP.Disconnect(ctx)
}

func (q *qp) termsWith(peer verbs.QPAddress, source verbs.GID) (t terms, err error) {
	d := q.device
	t = terms{peer: d.peerOf(peer.GID, peer.UDPPort), peerQPN: peer.QPN, receivePSN: peer.PSN, mtu: cmp.Or(int(peer.MTU), usualMTU)}
	switch addr := t.peer.Addr(); {
	case addr.IsUnspecified() || addr.IsMulticast() || peer.QPN < 2 || peer.QPN|peer.PSN > ib.NumberMask:
		return t, fmt.Errorf("%w: Peer must be the Address of a queue pair, with an IP address for a GID", verbs.ErrInvalid)
	case !validMTU(t.mtu):
		return t, fmt.Errorf("%w: Peer.MTU is %d, but must be 256, 512, 1024, 2048 or 4096", verbs.ErrInvalid, t.mtu)
	}
	if t.port, err = d.needPort(); err != nil {
		return t, err
	}
	home, homeMTU, err := d.home()
	if err != nil {
		return t, err
	}
	if source != (verbs.GID{}) {
		chosen := d.canonical(netip.AddrFrom16(source))
		if chosen.IsUnspecified() || chosen.IsMulticast() || d.options.Addr.IsValid() && chosen != d.canonical(home) {
			return t, fmt.Errorf("%w: the Source, %v, isn't one of the device's GIDs", verbs.ErrInvalid, chosen)
		}
		home = chosen
	}
	// The peer takes packets only from the GID that it was given.
	if home.Is4() != t.peer.Addr().Is4() {
		return t, fmt.Errorf("%w: this end's GID is %v, of another family than the peer's, %v; set Options.Addr", verbs.ErrInvalid, home, t.peer.Addr())
	}
	var routeMTU int
	t.mtu = min(t.mtu, homeMTU)
	if t.local, routeMTU, err = d.routeTo(home, t.peer); err == nil && routeMTU < t.mtu {
		err = fmt.Errorf("%w: the ends have an MTU of %d, but the route takes only %d; lower Options.MTU on either", verbs.ErrLimit, t.mtu, routeMTU)
	}
	return t, err
}
