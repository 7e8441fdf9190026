package transport

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/verbs"
)

// A Node is a node of the package darter, with an adapter if the host has one that works.
// It is safe for concurrent use.
type Node struct {
	*darter.Node
	// NoAdapter says why it has none, if it could have used one. It wraps
	// [verbs.ErrUnsupported] if the host has none at all.
	NoAdapter error

	adapter *verbs.Device
}

// OpenNode returns a node that insists on a device, or with the zero one takes the best that
// reaches each peer. The caller must close it.
func OpenNode(insist Device, secret []byte) (*Node, error) {
	n, options := new(Node), darter.Options{Secret: secret}
	err := n.equip(insist, &options)
	if err != nil {
		return nil, err
	}
	if n.Node, err = darter.Open(options); err != nil {
		return nil, errors.Join(err, n.closeAdapter())
	}
	return n, nil
}

// equip opens the adapter, if it is of use, and sets the options that choose transports.
func (n *Node) equip(insist Device, options *darter.Options) error {
	options.Transport = insist.Transport
	if insist.Transport == "" || insist.Transport == Hardware {
		if err := errors.Join(CheckDefault(), checkSettings()); err != nil {
			return err
		}
		switch n.adapter, n.NoAdapter = (Device{Hardware, insist.Adapter}).Open(); {
		case n.NoAdapter == nil:
			options.Devices = []*verbs.Device{n.adapter}
		case insist.Transport == Hardware:
			return fmt.Errorf("%v is unusable: %w", Device{Hardware, insist.Adapter}, n.NoAdapter)
		}
	}
	return nil
}

// Close closes the node, and then its adapter.
func (n *Node) Close() error {
	if err := n.Node.Close(); err != nil {
		return err
	}
	return n.closeAdapter()
}

func (n *Node) closeAdapter() error {
	if n.adapter == nil {
		return nil
	}
	return n.adapter.Close()
}

// ListenAddress returns where on this host all of the node's transports can listen, as
// the function of that name does for one.
func (n *Node) ListenAddress(wanted netip.Addr) (netip.Addr, error) {
	if n.adapter == nil {
		return wanted, nil
	}
	return ListenAddress(n.adapter, wanted)
}
