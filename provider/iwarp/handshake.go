package iwarp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// readStartup reads one startup frame, and not a byte of what follows.
func readStartup(conn net.Conn, reply bool) (*mpa.Startup, error) {
	frame := make([]byte, mpa.StartupHeaderSize, mpa.StartupHeaderSize+mpa.MaxPrivateData)
	n, err := io.ReadFull(conn, frame)
	if _, inTLS := conn.(tlsConn); !inTLS && beginsTLS(frame[:n], reply) {
		return nil, errPeerHasTLS
	}
	if err != nil {
		return nil, err
	}
	size, err := mpa.StartupSize(frame)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(conn, frame[len(frame):size]); err != nil {
		return nil, err
	}
	s, err := mpa.ParseStartup(frame[:size])
	if err == nil && s.Reply != reply {
		err = errors.New("the peer's MPA frame is for the wrong role")
	}
	return &s, err
}

func connInfo(conn net.Conn, peer *mpa.Startup) verbs.ConnInfo {
	secure, _ := conn.(tlsConn)
	return verbs.ConnInfo{
		LocalAddr: hostaddr.AddrPort(conn.LocalAddr()), RemoteAddr: hostaddr.AddrPort(conn.RemoteAddr()),
		PrivateData: peer.PrivateData, ChannelBinding: bytes.Clone(secure.binding),
		MaxReads: depth(peer, peer.ORD, 0), MaxPeerReads: depth(peer, peer.IRD, 0),
	}
}

func sameHost(conn net.Conn) bool {
	remote := hostaddr.AddrPort(conn.RemoteAddr()).Addr()
	return remote.IsLoopback() || remote == hostaddr.AddrPort(conn.LocalAddr()).Addr()
}

func (d *device) wantsCRC(conn net.Conn) bool {
	return d.options.CRC == CRCAlways || d.options.CRC == CRCAuto && d.options.TLS == nil && !sameHost(conn)
}

// plainTCP turns off Multipath TCP, which Go's listeners offer by default, and
// whose sockets are slower and answer fewer queries.
func plainTCP() *net.ListenConfig {
	config := new(net.ListenConfig)
	config.SetMultipathTCP(false)
	return config
}

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, soft.Classify(err)
	}
	if err := checkCanListen(d.options.TLS); err != nil {
		return nil, err
	}
	inner, err := plainTCP().Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, soft.Classify(err))
	}
	return d.NewListener(inner, hostaddr.AddrPort(inner.Addr()), options, d.greet), nil
}

// A request is a client whose startup frame has been read.
type request struct {
	conn    net.Conn
	startup *mpa.Startup
}

func (d *device) greet(conn net.Conn) (_ driver.ConnRequest, err error) {
	tcp := conn.(*net.TCPConn)
	if d.options.TLS != nil {
		if conn, err = acceptTLS(tcp, d.options.TLS); err != nil {
			return nil, err
		}
	}
	startup, err := readStartup(conn, false)
	if errors.Is(err, errPeerHasTLS) {
		refuseTLS(tcp)
	}
	if err != nil {
		return nil, err
	}
	r := &request{conn, startup}
	if err := checkRequest(startup); err != nil {
		return nil, errors.Join(err, r.Reject(nil))
	}
	return r, nil
}

func (r *request) Info() verbs.ConnInfo { return connInfo(r.conn, r.startup) }

func (r *request) Reject(privateData []byte) error {
	reply := newReply(r.startup)
	reply.Reject, reply.PrivateData = true, privateData
	return soft.Reject(r.conn, reply.Append(nil))
}

func (r *request) Accept(ctx context.Context, with driver.QP, options verbs.ConnOptions) error {
	q := with.(*qp)
	reply, terms := grantTerms(r.startup, q.device.wantsCRC(r.conn), q.Query())
	reply.PrivateData = options.PrivateData
	if err := soft.Exchange(ctx, r.conn, func() error {
		_, err := r.conn.Write(reply.Append(nil))
		return err
	}); err != nil {
		return soft.ClassifyAccept(err)
	}
	return q.establish(r.conn, terms)
}

func dialerFrom(source netip.AddrPort) *net.Dialer {
	if !source.IsValid() {
		return new(net.Dialer)
	}
	return &net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(source), Control: sys.ReuseAddress}
}

func (q *qp) Connect(ctx context.Context, address string, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	conn, err := dialerFrom(options.Source).DialContext(ctx, "tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Timeout() && op.Addr != nil {
		return verbs.ConnInfo{}, fmt.Errorf("%w: the host didn't answer; check the address, and that no firewall drops the port", err)
	} else if err != nil {
		return verbs.ConnInfo{}, soft.Classify(err)
	}
	return q.start(ctx, conn, address, options)
}

// start runs the initiator's handshake on a TCP connection to address, and takes conn.
func (q *qp) start(ctx context.Context, conn net.Conn, address string, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	request := newRequest(q.device.options.MPARevision, q.device.wantsCRC(conn), q.Query())
	request.PrivateData = options.PrivateData
	var reply *mpa.Startup
	var agreed terms
	if err := soft.Exchange(ctx, conn, func() (err error) {
		if config := q.device.options.TLS; config != nil {
			if conn, err = startTLS(conn.(*net.TCPConn), config, address); err != nil {
				return err
			}
		}
		reply, agreed, err = initiate(conn, &request)
		return err
	}); err != nil {
		return verbs.ConnInfo{}, soft.Unanswered(ctx, err)
	}
	return connInfo(conn, reply), q.establish(conn, agreed)
}

func initiate(conn net.Conn, request *mpa.Startup) (reply *mpa.Startup, _ terms, err error) {
	if _, err = conn.Write(request.Append(nil)); err == nil {
		reply, err = readStartup(conn, true)
	}
	if isAlert(err) {
		return nil, terms{}, classifyTLS(err)
	}
	if sys.PeerGone(err) && request.Revision > 1 {
		return nil, terms{}, fmt.Errorf("%w"+cure.SetMPARevision, soft.Classify(err))
	}
	if err != nil {
		return nil, terms{}, soft.Classify(err)
	}
	if reply.Reject {
		return nil, terms{}, rejection(request, reply)
	}
	agreed, unacceptable := takeTerms(request, reply)
	if unacceptable != nil {
		_, _ = conn.Write(terminateFrame(&rdmap.Termination{Cause: unacceptable.cause}, agreed.crc)) // a courtesy
		return nil, terms{}, unacceptable
	}
	return reply, agreed, nil
}

// establish turns a finished handshake into a connection. It takes stream.
func (q *qp) establish(stream net.Conn, agreed terms) error {
	socket, err := takeSocket(stream)
	if err != nil {
		return err
	}
	q.device.Logger().Debug("MPA started", "qp", q.Number(), "crc", agreed.crc, "rtr", agreed.rtr,
		"reads", agreed.reads, "peer_reads", agreed.peerReads, "tls", socket.Encrypted())
	c := newConn(q.QP, socket, agreed, q.staging, q.device.options.FrameSize)
	c.patient = q.device.options.AwaitReceives
	if err = q.Establish(c, socket, agreed.reads); err != nil {
		socket.Close()
	}
	return err
}

func takeSocket(stream net.Conn) (*sys.Socket, error) {
	if secure, ok := stream.(tlsConn); ok {
		return secure.under.TakeSocket(secure.Conn)
	}
	return sys.TakeSocket(stream.(*net.TCPConn))
}
