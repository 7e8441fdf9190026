package dat

import (
	"context"
	"net"
	"slices"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// ConnectSocket is [EP.Connect] over a TCP connection that the program has made, and may have used: the iWARP extension.
// The peer has called [IA.NewSSP], whose last message this end must have read. It needs [verbs.Capabilities.Sockets].
// If it returns nil, it has taken over conn.
func (ep *EP) ConnectSocket(conn *net.TCPConn, options ConnectOptions) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if err := ia.checkSocket(conn); err != nil {
		return err
	}
	private := slices.Clone(options.PrivateData)
	return ep.initiate(options, func(ctx context.Context, qp *verbs.QP) (datcm.Connection, error) {
		return ia.sockets.Connect(ctx, qp, conn, private)
	})
}

// NewSSP creates a socket service point, which the caller must close: a reserved one, for the request that a peer makes with
// [EP.ConnectSocket] on a TCP connection. It first writes final there, the last message of the stream, which may be empty. If the connection
// ends without a request, the endpoint gets [EventAcceptError]. It needs [verbs.Capabilities.Sockets]. If it succeeds, it has taken over conn.
func (ia *IA) NewSSP(evd *EVD, conn *net.TCPConn, ep *EP, final []byte) (*ServicePoint, error) {
	if err := live(ia, SubHandleIA); err != nil {
		return nil, err
	}
	if err := ia.checkSocket(conn); err != nil {
		return nil, err
	}
	return ia.listen(kindSSP, ServicePointAttrs{EVD: evd, EP: ep}, ia.sockets.Listen(conn, slices.Clone(final)))
}

func (ia *IA) checkSocket(conn *net.TCPConn) error {
	switch {
	case !ia.attrs.Capabilities.Sockets:
		return failure(ErrModelNotSupported, NoSubtype, "the transport %s can't take over a socket; use iwarp", ia.attrs.Transport)
	case conn == nil:
		return failure(ErrInvalidParameter, SubArg2, "the socket is nil")
	}
	return nil
}
