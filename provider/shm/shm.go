//go:build linux

package shm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// Open returns a new device, which the caller must close. It is safe for
// concurrent use.
func Open(options Options) (*verbs.Device, error) {
	d := &device{options: options, conns: make(map[uint32][]*conn), knocks: make(map[*soft.QP]chan struct{})}
	d.gid = ownGID()
	_, _ = rand.Read(d.nonce[:]) // it never fails

	probe, err := sys.NewSharedMemory("darter-probe", os.Getpagesize())
	if err == nil {
		err = probe.Close()
	}
	if err == nil {
		d.Device, err = soft.NewDevice(soft.Config{
			Name: "shm",
			Capabilities: verbs.Capabilities{
				Atomics: true, WriteImmediate: true, SendImmediate: true, Windows: true,
				SharedReceive: true, OutOfBand: true, ReceiverNotReady: true, Acknowledged: true,
				HostAtomics: true, Confidential: true, TagOffload: true, Patterns: true, Datagrams: true,
			},
			Logger:       options.Logger,
			Tuning:       progress.Tuning{HotLinks: 64, PollsPerLinger: lingerPauses, PollsPerClock: 128, PollsPerDispatch: 8192},
			WrapQP:       d.wrapQP,
			DatagramSize: datagramSize,
			NewAH:        d.newAH,
			Recall:       d.recall,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open shm: %w", err)
	}
	return driver.Wrap(d), nil
}

type device struct {
	*soft.Device
	options Options
	gid     verbs.GID
	lid     *sys.Socket // whose name is the claim to one; or nil
	nonce   [8]byte     // what a peer reads to prove that it has the right process
	admits  bool        // pokes

	imports, mappedRings atomic.Int32
	counters             counters

	mu        sync.Mutex
	conns     map[uint32][]*conn // by queue pair, from their start until their memory is unmapped
	outOfBand *soft.Listener     // started at first need
	rings     *soft.Listener     // likewise
	knocks    map[*soft.QP]chan struct{}
}

type qp struct {
	*soft.QP
	device *device
}

func (d *device) Addresses(peer netip.Addr) ([]netip.Addr, error) {
	if peer.IsValid() {
		if local, err := hostaddr.IsLocal(peer); !local {
			return nil, err
		}
	}
	return hostaddr.Advertisable(peer)
}

func (d *device) Close() error {
	var err error
	for _, ln := range []*soft.Listener{d.outOfBand, d.rings} {
		if ln != nil {
			err = errors.Join(err, ln.Close())
		}
	}
	if d.lid != nil {
		defer d.lid.Close()
	}
	return errors.Join(err, d.Device.Close())
}
