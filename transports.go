package darter

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// maxTransports is what a handshake can offer.
const maxTransports = 8

func (n *Node) checkSharing() error {
	if device := n.options.Sharing.Device; n.confidential && (device == nil || !device.Capabilities().Confidential) {
		return fmt.Errorf("%w: TLS rules Sharing out, whose datagrams would cross the network in clear; set only one of them", ErrInvalid)
	}
	if err := n.checkTransport(n.options.Sharing.Transport); err != nil {
		return err
	}
	return n.transport(sharedName).Wake()
}

func (n *Node) openTransports() error {
	o := &n.options
	first, last := &handshake.Transport{Name: "shm"}, &handshake.Transport{Name: "iwarp"}
	n.transports = []*handshake.Transport{first, last}
	for _, device := range o.Devices {
		if device == nil {
			return fmt.Errorf("%w: one of Devices is nil", ErrInvalid)
		}
		if device.Transport() == sharedName {
			return fmt.Errorf("%w: an emulated device belongs in Sharing.Device, not in Devices", ErrInvalid)
		}
		t := n.transport(device.Transport())
		if t == nil {
			t = &handshake.Transport{Name: device.Transport()}
			n.transports = slices.Insert(n.transports, len(n.transports)-1, t)
		}
		if t.Device != nil {
			return fmt.Errorf("%w: two devices are called %q, but each needs a name of its own", ErrInvalid, t.Name)
		}
		t.Device = device
	}
	if reserve := n.newReserve(); n.transport(reserve.Name) == nil {
		n.transports = slices.Insert(n.transports, len(n.transports)-1, reserve)
	}
	if n.transports = slices.Insert(n.transports, len(n.transports)-1, n.newShared()); len(n.transports) > maxTransports {
		return fmt.Errorf("%w: a node has at most %d devices, with shm, iwarp, roce and emulated", ErrInvalid, maxTransports)
	}
	if o.TLS != nil && last.Device != nil {
		return fmt.Errorf("%w: TLS can't apply to the iwarp in Devices; set it in that device's options only", ErrInvalid)
	}
	n.openDefault(first, func() (*verbs.Device, error) { return shm.Open(shm.Options{Logger: o.Logger}) })
	n.openDefault(last, func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{Logger: o.Logger, TLS: o.TLS}) })
	if last.Err != nil {
		return last.Err
	}
	n.confidential = last.Device.Capabilities().Confidential
	for i, t := range n.transports {
		if t.Device != nil {
			n.openDomain(i)
		}
	}
	return last.Err
}

// openDomain readies a transport's device, or else marks the transport as unusable.
func (n *Node) openDomain(transport int) {
	t := n.transports[transport]
	if most := t.Device.Limits().MessageSize; most < chunkSize {
		t.Err = fmt.Errorf("%w: %s moves at most %d bytes in a request, and a node needs %d", ErrLimit, t.Name, most, chunkSize)
		return
	}
	if t.PD, t.Err = t.Device.NewPD(); t.Err != nil {
		return
	}
	// Linux's siw, when busy, answers an empty read with the bytes of another request.
	if can := t.Device.Capabilities(); t.Device.Adapter() != "" && !can.Acknowledged && !can.QPAccess {
		if t.Landmark, t.Err = t.PD.Register(make([]byte, 1), verbs.MROptions{Access: verbs.RemoteRead}); t.Err != nil {
			t.PD, t.Err = nil, errors.Join(t.Err, t.PD.Close())
			return
		}
	}
	if n.domains[transport] = plain.NewDomain(t.Device, t.PD); t.Device.Capabilities().Pinning {
		n.pinners[transport] = &pinner{insisted: n.options.Transport == t.Name}
		t.Equip = func() (io.Closer, error) { return n.equip(transport) }
	}
}

func (n *Node) openDefault(t *handshake.Transport, open func() (*verbs.Device, error)) {
	if t.Device == nil {
		if t.Device, t.Err = open(); t.Err == nil {
			n.opened = append(n.opened, t.Device)
		}
	}
}

func (n *Node) transport(name string) *handshake.Transport {
	if i := slices.IndexFunc(n.transports, func(t *handshake.Transport) bool { return t.Name == name }); i >= 0 {
		return n.transports[i]
	}
	return nil
}

func (n *Node) indexOf(t *handshake.Transport) int { return slices.Index(n.transports, t) }

// checkTransport returns an error unless name is empty or usable.
func (n *Node) checkTransport(name string) error {
	t := n.transport(name)
	switch {
	case name == "":
	case t == nil:
		var names []string
		for _, t := range n.transports {
			names = append(names, t.Name)
		}
		return fmt.Errorf("%w: this node has no transport %q, only %q; check the address and DARTER_TRANSPORT"+cure.SetTransport,
			ErrTransport, name, names)
	case t.Err != nil:
		return fmt.Errorf("%w: %w", ErrTransport, t.Err)
	case t.Wake != nil:
		if err := t.Wake(); err != nil {
			return fmt.Errorf("%w: %w", ErrTransport, err)
		}
	}
	return nil
}

func (n *Node) closeTransports() (err error) {
	if n.monitor != nil {
		err, n.monitor = n.monitor.Close(), nil
	}
	for _, t := range n.transports {
		if t.Landmark != nil {
			err = errors.Join(err, t.Landmark.Close())
		}
		if t.PD != nil {
			err = errors.Join(err, t.PD.Close())
		}
	}
	for _, device := range slices.Backward(n.opened) { // one may run over another
		err = errors.Join(err, device.Close())
	}
	return err
}
