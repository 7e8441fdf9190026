//go:build linux

package emulated_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A tap is the device beneath an emulated one. It sees the datagrams that are sent, and loses some.
type tap struct {
	driver.Device

	mu      sync.Mutex
	regions map[uint32]tappedRegion
	qps     []driver.QP
	losses  map[wire.Kind]int // still to come
	sent    map[wire.Kind]int
	last    wire.Header
}

type tappedRegion struct {
	addr  uint64
	bytes []byte
}

func newTappedHost(t *testing.T) (*rig.Host, *tap) {
	tp := &tap{regions: map[uint32]tappedRegion{}, losses: map[wire.Kind]int{}, sent: map[wire.Kind]int{}}
	return rig.NewHost(t, opener(func() (*verbs.Device, error) {
		over, err := overRoCE(roce.Options{})()
		if err != nil {
			return nil, err
		}
		tp.Device = driver.Unwrap(over)
		return driver.Wrap(tp), nil
	}, emulated.Options{})), tp
}

// lose has the next n datagrams of a kind lost.
func (tp *tap) lose(kind wire.Kind, n int) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.losses[kind] = n
}

// count returns how many datagrams of a kind have been sent or lost.
func (tp *tap) count(kind wire.Kind) int {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return tp.sent[kind]
}

func (tp *tap) lastHeader() wire.Header {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return tp.last
}

// breakQueuePair puts the first of the shared queue pairs in the error state.
func (tp *tap) breakQueuePair() error {
	return tp.qps[0].Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState)
}

func (tp *tap) loses(datagram verbs.Piece) bool {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	region := tp.regions[datagram.Key]
	tp.last, _ = wire.ParseHeader(region.bytes[datagram.Addr-region.addr:])
	tp.sent[tp.last.Kind]++
	tp.losses[tp.last.Kind]--
	return tp.losses[tp.last.Kind] >= 0
}

func (tp *tap) Describe() (string, verbs.Capabilities, verbs.Limits) {
	name, caps, limits := tp.Device.Describe()
	caps.Patterns = false
	return name, caps, limits
}

func (tp *tap) NewPD() (driver.PD, error) {
	pd, err := tp.Device.NewPD()
	return tappedPD{pd, tp}, err
}

type tappedPD struct {
	driver.PD
	tap *tap
}

func (pd tappedPD) Register(buf []byte, backing *sys.SharedMemory, options verbs.MROptions) (driver.MR, error) {
	mr, err := pd.PD.Register(buf, backing, options)
	if err == nil {
		addr, key, _ := mr.Describe()
		pd.tap.regions[key] = tappedRegion{addr, buf}
	}
	return mr, err
}

func (pd tappedPD) NewQP(options verbs.QPOptions, send, recv driver.CQ, srq driver.SRQ, notify driver.Notifier) (driver.QP, error) {
	qp, err := pd.PD.NewQP(options, send, recv, srq, notify)
	pd.tap.qps = append(pd.tap.qps, qp)
	return tappedQP{qp, pd.tap}, err
}

type tappedQP struct {
	driver.QP
	tap *tap
}

func (qp tappedQP) PostSend(requests []verbs.SendRequest) (int, error) {
	const wrongKey = 1 // with which it is sent as ever, and dropped on arrival
	requests = slices.Clone(requests)
	for i, r := range requests {
		if qp.tap.loses(r.Local[0]) {
			requests[i].To.QKey = wrongKey
		}
	}
	return qp.QP.PostSend(requests)
}

func (tp *tap) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	ln, err := tp.Device.Listen(address, options)
	return tappedListener{ln}, err
}

type tappedListener struct{ driver.Listener }

func (ln tappedListener) Next(ctx context.Context) (driver.ConnRequest, error) {
	request, err := ln.Listener.Next(ctx)
	return tappedRequest{request}, err
}

type tappedRequest struct{ driver.ConnRequest }

func (r tappedRequest) Accept(ctx context.Context, with driver.QP, options verbs.ConnOptions) error {
	return r.ConnRequest.Accept(ctx, with.(tappedQP).QP, options)
}
