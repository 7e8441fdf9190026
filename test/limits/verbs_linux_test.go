package limits

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func openRoCE() (*verbs.Device, error) { return roce.Open(roce.Options{Addr: loopback}) }

func openEmulated(options emulated.Options) (*verbs.Device, error) {
	over, err := openSHM()
	if err != nil {
		return nil, err
	}
	options.Own = true
	return emulated.Open(over, options)
}

func TestTransportOptions(t *testing.T) {
	capped(t, func() {
		option := func(row string, open func(n int) (*verbs.Device, error)) setting {
			return setting{row, func(n int) error { return closed(open(n)) }, verbs.ErrInvalid, verbs.ErrInvalid}
		}
		check(t,
			option("iwarp.Options.FrameSize", func(n int) (*verbs.Device, error) { return iwarp.Open(iwarp.Options{FrameSize: n}) }),
			option("roce.Options.SocketBuffer", func(n int) (*verbs.Device, error) { return roce.Open(roce.Options{SocketBuffer: n}) }),
			option("roce.Options.AckTimeout", func(n int) (*verbs.Device, error) { return roce.Open(roce.Options{AckTimeout: time.Duration(n)}) }),
			option("roce.Options.Retries", func(n int) (*verbs.Device, error) { return roce.Open(roce.Options{Retries: n}) }),
			option("emulated.Options.QueuePairs", func(n int) (*verbs.Device, error) { return openEmulated(emulated.Options{QueuePairs: n}) }),
			option("emulated.Options.Depth", func(n int) (*verbs.Device, error) { return openEmulated(emulated.Options{Depth: n}) }),
		)
	})
}

func TestDevices(t *testing.T) {
	t.Parallel()
	for row, open := range map[string]func() (*verbs.Device, error){
		"shm": openSHM, "iwarp": openIWARP, "roce": openRoCE,
		"emulated": func() (*verbs.Device, error) { return openEmulated(emulated.Options{}) },
	} {
		t.Run(row, func(t *testing.T) { capped(t, func() { checkDevice(t, rig.NewHost(t, open)) }) })
	}
}

func checkDevice(t *testing.T, h *rig.Host) {
	const depth = "Depth of a send"
	near, far := h.NewEnd(), h.NewEnd()
	size := func(row string, try func(n int) error) setting {
		return setting{row, try, verbs.ErrLimit, verbs.ErrInvalid}
	}
	newQP := func(options verbs.QPOptions) error {
		options.SendCQ = near.CQ
		return closed(h.PD.NewQP(options))
	}
	check(t,
		size(depth, func(n int) error { return newQP(verbs.QPOptions{SendDepth: n}) }),
		size(depth, func(n int) error { return newQP(verbs.QPOptions{RecvDepth: n}) }),
		size(depth, func(n int) error { return closed(h.PD.NewSRQ(verbs.SRQOptions{Depth: n})) }),
		size("Pieces in a request", func(n int) error { return newQP(verbs.QPOptions{SendPieces: n, RecvPieces: n}) }),
		size("Inline data", func(n int) error { return newQP(verbs.QPOptions{MaxInline: n}) }),
		size("Depth of a completion queue", func(n int) error { return closed(h.Device.NewCQ(verbs.CQOptions{Depth: n})) }),
		size("Reads and atomics outstanding, each way", func(n int) error { return near.QP.Modify(verbs.QPAttrs{MaxReads: n}, verbs.AttrMaxReads) }),
		size("Backlog of a listener", func(n int) error { return closed(h.Device.Listen("127.0.0.1:0", verbs.ListenOptions{Backlog: n})) }),
	)

	// What is too much to make here must at least be what the device reports.
	limits, defaults := h.Device.Limits(), far.QP.Options()
	for row, n := range map[string]int{"Message": limits.MessageSize, "Regions; windows": limits.Regions, "Domains; completion queues": limits.QueuePairs} {
		if most := documented(t, row).most; n != most {
			t.Errorf("%s: the device has %d, and the page %d", row, n, most)
		}
	}
	for row, n := range map[string]int{"Pieces in a request": defaults.SendPieces, "Inline data": defaults.MaxInline} {
		if preset := documented(t, row).preset; n != preset {
			t.Errorf("%s: the default is %d, and on the page %d", row, n, preset)
		}
	}

	endless := verbs.QPAttrs{Timeout: math.MaxInt64, ReceiverTimeout: math.MaxInt64}
	rig.Check(t, near.QP.Modify(endless, verbs.AttrTimeout|verbs.AttrReceiverTimeout))
	near.Join(far, h.Listen("127.0.0.1:0", verbs.ListenOptions{HandshakeTimeout: math.MaxInt64}))
	region := h.Heap(8)
	for _, n := range above(limits.MessageSize) {
		refused(t, "a message", func() error {
			return errorOf(near.QP.PostSend([]verbs.SendRequest{rig.Request(verbs.OpWrite, region, n, region.Remote(0))}))
		}, verbs.ErrLimit, strconv.Itoa(limits.MessageSize))
	}
	if !h.Device.Capabilities().ReceiverNotReady {
		far.Receive(0)
	}
	near.Post(verbs.SendRequest{Op: verbs.OpSend})
	time.Sleep(50 * time.Millisecond) // for a timer that has wrapped to fire
	far.Receive(0)
	near.Succeed()
	near.Do(rig.Request(verbs.OpRead, h.Heap(8), 8, region.Remote(0)))
}

func TestDAT(t *testing.T) {
	capped(t, func() {
		ia := must(dat.Open("darter-shm"))(t)
		defer func() { rig.Check(t, ia.Abort()) }()
		pz := must(ia.NewPZ())(t)
		size := func(row string, try func(n int) error) setting {
			return setting{row, try, dat.ErrInvalidParameter, dat.ErrInvalidParameter}
		}
		check(t,
			size("Length of a dispatcher", func(n int) error { return closed(ia.NewEVD(dat.EVDOptions{Length: n})) }),
			size("Depth of a send", func(n int) error { return closed(ia.NewEP(dat.EPOptions{PZ: pz, RecvDepth: n, RequestDepth: n})) }),
			size("Depth of a send", func(n int) error { return closed(pz.NewSRQ(dat.SRQOptions{Depth: n})) }),
			size("Pieces in a request", func(n int) error { return closed(ia.NewEP(dat.EPOptions{PZ: pz, RecvSegments: n})) }),
		)
		refused(t, "an allocation", func() error { return closed(pz.Alloc(math.MaxInt, dat.LMROptions{})) }, dat.ErrInsufficientResources, "memory and swap")
		exhaust(t, "Domains; completion queues", dat.ErrInsufficientResources, ia.NewCNO)
	})
}

func TestRegistry(t *testing.T) {
	capped(t, func() {
		write := func(text string) string {
			path := filepath.Join(t.TempDir(), "dat.conf")
			rig.Check(t, os.WriteFile(path, []byte(text), 0o600))
			return path
		}
		read := func(path string) error {
			r, err := dat.NewRegistry(dat.RegistryOptions{Path: path})
			if err != nil {
				return err
			}
			if err := closed(r.Open("darter-shm")); err != nil {
				return fmt.Errorf("a built-in entry: %w", err)
			}
			return errors.Join(r.Problems()...)
		}
		for row, filler := range map[string]string{"Bytes of a dat.conf": " ", "Lines of a dat.conf": "\n"} {
			most := documented(t, row).most
			for _, path := range []string{write(strings.Repeat(filler, most+1)), "/dev/zero"} {
				refused(t, row+" in "+path, func() error { return read(path) }, nil, strconv.Itoa(most), "NUL")
			}
			rig.Check(t, read(write(strings.Repeat(filler, most))))
		}
	})
}
