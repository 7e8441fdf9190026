package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/verbs"
)

// A greeting is the private data of a link's connection, in both directions.
type greeting struct {
	Token    token
	Src, Dst verbs.Remote
}

func (l *link) greet() (verbs.ConnOptions, error) {
	data, err := binary.Append(nil, binary.BigEndian, greeting{l.token, l.src.Remote(0), l.dst.Remote(0)})
	return verbs.ConnOptions{PrivateData: data}, err
}

// recognise takes the peer's regions from its greeting, if that has the token.
func (l *link) recognise(info verbs.ConnInfo) bool {
	var g greeting
	if binary.Read(bytes.NewReader(info.PrivateData), binary.BigEndian, &g) != nil || g.Token != l.token {
		return false
	}
	l.peerSrc, l.peerDst = g.Src, g.Dst
	return true
}

func (l *link) listen(wanted netip.Addr) (netip.AddrPort, error) {
	local, err := transport.ListenAddress(l.device, wanted)
	if err != nil {
		return netip.AddrPort{}, err
	}
	listener, err := l.device.Listen(netip.AddrPortFrom(local, 0).String(), verbs.ListenOptions{})
	if err != nil {
		return netip.AddrPort{}, err
	}
	l.listener, l.opened = listener, append(l.opened, listener)
	return netip.AddrPortFrom(local, listener.Addr().Port()), nil
}

func (l *link) accept(ctx context.Context) error {
	options, err := l.greet()
	if err != nil {
		return err
	}
	for {
		request, err := l.listener.Next(ctx)
		if err != nil {
			return err
		}
		if !l.recognise(request.Info()) {
			_ = request.Reject(nil) // a stranger's troubles aren't this case's
			continue
		}
		if err := request.Accept(ctx, l.qp, options); err != nil {
			_ = request.Reject(nil) // in case it is still unanswered
			return err
		}
		return l.listener.Close()
	}
}

func (l *link) connect(ctx context.Context, peer netip.AddrPort) error {
	if routes, err := l.device.Addresses(peer.Addr()); err == nil && len(routes) == 0 {
		return fmt.Errorf("it can't reach %v from this host", peer.Addr())
	}
	options, err := l.greet()
	if err != nil {
		return err
	}
	info, err := l.qp.Connect(ctx, peer.String(), options)
	if err == nil && !l.recognise(info) {
		return fmt.Errorf("another program answered at %v", peer)
	}
	return err
}
