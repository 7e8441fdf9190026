package launcher

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// used has the connection of each endpoint, since a launcher serves a process only once. It
// also keeps an unfinished one open until the process exits: mpiexec kills every rank when it
// is closed, which would be before this one has printed its error.
var used = struct {
	sync.Mutex
	conns map[Endpoint]net.Conn
}{conns: make(map[Endpoint]net.Conn)}

func (e Endpoint) open(ctx context.Context) (conn net.Conn, err error) {
	used.Lock()
	defer used.Unlock()
	if used.conns[e] != nil {
		return nil, fmt.Errorf("%w: a process can join its launcher's job only once; keep the first one open", verbs.ErrInvalid)
	}
	if e.address != "" {
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", e.address); err != nil {
			return nil, fmt.Errorf("no launcher answers at PMI_PORT (%w); %s", err, launchersOwn)
		}
	} else if conn, err = adopt(e.descriptor); err != nil {
		return nil, fmt.Errorf("%w: PMI_FD is %d, which is no socket (%w); let what starts this program pass the descriptor on, or unset PMI_FD",
			verbs.ErrInvalid, e.descriptor, err)
	}
	used.conns[e] = conn
	return conn, nil
}
