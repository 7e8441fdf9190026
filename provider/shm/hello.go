//go:build linux

package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A hello is one message of the handshake: a request, and an acceptance with the
// channel's descriptor or a rejection. On the socket it is the magic, the version
// in one byte, the fields little-endian, and the private data.
type hello struct {
	helloFields
	privateData []byte
}

const magic = "darter-shm"

type helloFields struct {
	Kind                   helloKind
	MaxReads, MaxPeerReads uint16
	// NonceAddr is where the sender keeps Nonce, or zero if it isn't to be read.
	Nonce, NonceAddr uint64
	// Host is the address that was dialled.
	Host [16]byte
	// From and To are the queue pairs of a request made out of band. For one by address, see
	// byaddress.go, and for datagrams, fetch.go and service.go.
	FromGID verbs.GID
	From    uint32
	To      uint32
}

type helloKind uint8

const (
	helloRequest helloKind = iota + 1
	helloAccept
	helloReject
)

var (
	errNotHello = errors.New("the peer doesn't speak Darter's shared-memory protocol")
	errVersion  = errors.New("the two ends have different versions of the shared-memory protocol")
)

func (h *hello) encode() []byte {
	b, _ := binary.Append(append([]byte(magic), version), binary.LittleEndian, h.helloFields) // the size is fixed
	return append(b, h.privateData...)
}

func parseHello(b []byte) (*hello, error) {
	if len(b) <= len(magic) || string(b[:len(magic)]) != magic {
		return nil, errNotHello
	}
	if theirs := b[len(magic)]; theirs != version {
		return nil, fmt.Errorf("%w: %d here, %d there; upgrade the older", errVersion, version, theirs)
	}
	h, b := new(hello), b[len(magic)+1:]
	n, err := binary.Decode(b, binary.LittleEndian, &h.helloFields)
	if err != nil || h.Kind < helloRequest || h.Kind > helloReject || len(b)-n > soft.MaxPrivateData {
		return nil, errNotHello
	}
	h.privateData = b[n:]
	return h, nil
}

// readHello waits for a hello. The caller owns the descriptor, unless it is -1.
func readHello(conn *net.UnixConn) (_ *hello, fd int, _ error) {
	buf := make([]byte, 1024) // more than any valid hello, so that a longer one shows
	n, fd, err := sys.ReadMessage(conn, buf)
	if err != nil {
		return nil, -1, err
	}
	h, err := parseHello(buf[:n])
	if err != nil || h.Kind != helloAccept {
		sys.CloseFD(fd)
		fd = -1
	}
	return h, fd, err
}

// A neighbour is the process at the other end of a handshake.
type neighbour struct {
	sys.Process
	sameUser bool
}

func identify(conn *net.UnixConn) (n neighbour, err error) {
	n.PID, n.sameUser, err = sys.LocalPeer(conn)
	return n, err
}

// introduce returns this end's hello to a neighbour.
func (d *device) introduce(kind helloKind, to neighbour, attrs verbs.QPAttrs, privateData []byte) *hello {
	h := &hello{privateData: privateData}
	h.Kind, h.MaxReads, h.MaxPeerReads = kind, uint16(attrs.MaxReads), uint16(attrs.MaxPeerReads)
	if to.sameUser && !d.options.DisableProcessReads {
		h.Nonce, h.NonceAddr = binary.NativeEndian.Uint64(d.nonce[:]), sys.Address(d.nonce[:])
	}
	return h
}
