package verbs_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A refusal is the outcome of a bad call, with what it should be and say.
type refusal struct {
	err, kind error
	phrase    string
}

func wantRefusals(t *testing.T, refusals map[string]refusal) {
	for name, r := range refusals {
		t.Run(name, func(t *testing.T) { rig.Is(t, r.err, r.kind, r.phrase) })
	}
}

// The fixture's clean-up shows that no failed creation leaves a holder behind.
func TestBadRegions(t *testing.T) {
	f := newFixture(t)
	register := func(options verbs.MROptions) error { return errorOf(f.pd.Register(make([]byte, 16), options)) }
	wantRefusals(t, map[string]refusal{
		"no size":        {errorOf(f.pd.Alloc(0, verbs.MROptions{})), verbs.ErrInvalid, "must be positive"},
		"negative size":  {errorOf(f.pd.Alloc(-1, verbs.MROptions{})), verbs.ErrInvalid, "the size is -1"},
		"unknown rights": {register(verbs.MROptions{Access: 0x80}), verbs.ErrInvalid, "0x80"},
		"remote write":   {register(verbs.MROptions{Access: verbs.RemoteWrite}), verbs.ErrInvalid, "need LocalWrite"},
		"remote atomic":  {register(verbs.MROptions{Access: verbs.RemoteAtomic}), verbs.ErrInvalid, "need LocalWrite"},
		"two addresses":  {register(verbs.MROptions{Addr: 8, ZeroBased: true}), verbs.ErrInvalid, "not both"},
		"wrapping":       {register(verbs.MROptions{Addr: math.MaxUint64 - 7}), verbs.ErrInvalid, "wrap around"},
	})
}

func TestBadQueues(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	limits := f.device.Limits()
	srq, foreignSRQ := keep(t, must(f.pd.NewSRQ(verbs.SRQOptions{}))), keep(t, must(other.pd.NewSRQ(verbs.SRQOptions{})))
	newQP := func(options verbs.QPOptions) error {
		options.SendCQ = f.cq
		return errorOf(f.pd.NewQP(options))
	}
	newCQ := func(depth int) error { return errorOf(f.device.NewCQ(verbs.CQOptions{Depth: depth})) }
	newSRQ := func(options verbs.SRQOptions) error { return errorOf(f.pd.NewSRQ(options)) }
	tooDeep, tooMany := limits.QueueDepth+1, limits.Pieces+1
	wantRefusals(t, map[string]refusal{
		"negative CQ depth":   {newCQ(-1), verbs.ErrInvalid, "Depth is -1"},
		"CQ depth":            {newCQ(limits.CQDepth + 1), verbs.ErrLimit, fmt.Sprint("at most ", limits.CQDepth)},
		"CQ resized to zero":  {f.cq.Resize(0), verbs.ErrInvalid, "must be positive"},
		"CQ resized too far":  {f.cq.Resize(limits.CQDepth + 1), verbs.ErrLimit, "the depth"},
		"arm mode":            {f.cq.Arm(9), verbs.ErrInvalid, "ArmMode 9"},
		"wait without room":   {errorOf(f.cq.Wait(t.Context(), nil)), verbs.ErrInvalid, "at least one"},
		"SRQ depth":           {newSRQ(verbs.SRQOptions{Depth: tooDeep}), verbs.ErrLimit, "Depth"},
		"SRQ pieces":          {newSRQ(verbs.SRQOptions{Pieces: tooMany}), verbs.ErrLimit, "Pieces"},
		"SRQ resized to zero": {srq.Resize(0), verbs.ErrInvalid, "must be positive"},
		"negative SRQ limit":  {srq.SetLimit(-1), verbs.ErrInvalid, "the limit"},
		"no CQ":               {errorOf(f.pd.NewQP(verbs.QPOptions{})), verbs.ErrInvalid, "SendCQ must be set"},
		"foreign CQ":          {newQP(verbs.QPOptions{RecvCQ: other.cq}), verbs.ErrInvalid, "another device"},
		"foreign SRQ":         {newQP(verbs.QPOptions{SRQ: foreignSRQ}), verbs.ErrInvalid, "another protection domain"},
		"unknown type":        {newQP(verbs.QPOptions{Type: 9}), verbs.ErrInvalid, "QPType 9"},
		"datagrams":           {newQP(verbs.QPOptions{Type: verbs.Datagram}), verbs.ErrUnsupported, "has no datagrams"},
		"SendDepth":           {newQP(verbs.QPOptions{SendDepth: tooDeep}), verbs.ErrLimit, "SendDepth"},
		"InFlight":            {newQP(verbs.QPOptions{InFlight: tooDeep}), verbs.ErrLimit, "InFlight"},
		"RecvDepth":           {newQP(verbs.QPOptions{RecvDepth: -1}), verbs.ErrInvalid, "RecvDepth"},
		"SendPieces":          {newQP(verbs.QPOptions{SendPieces: tooMany}), verbs.ErrLimit, "SendPieces"},
		"RecvPieces":          {newQP(verbs.QPOptions{RecvPieces: tooMany}), verbs.ErrLimit, "RecvPieces"},
		"MaxInline":           {newQP(verbs.QPOptions{MaxInline: limits.Inline + 1}), verbs.ErrLimit, "MaxInline"},
	})
}

func TestDefaultOptions(t *testing.T) {
	f := newFixture(t)
	want := verbs.QPOptions{
		SendCQ: f.cq, RecvCQ: f.cq, SendDepth: 128, InFlight: 128, RecvDepth: 128, SendPieces: 4, RecvPieces: 4, MaxInline: 128,
	}
	if got := f.qp(verbs.QPOptions{}).Options(); got != want {
		t.Errorf("got the options %+v, want %+v", got, want)
	}
	if got := f.qp(verbs.QPOptions{SendDepth: 7}).Options().InFlight; got != 7 {
		t.Errorf("InFlight is %d, want SendDepth", got)
	}
}

// A queue pair in the error state takes any valid request, and needs no peer.
func TestBadSends(t *testing.T) {
	f := newFixture(t)
	qp := f.qp(verbs.QPOptions{SendPieces: 2, MaxInline: 8})
	check(enter(qp, verbs.StateError))
	post := func(bad verbs.SendRequest) error {
		posted, err := qp.PostSend([]verbs.SendRequest{{}, bad, {}})
		if flushed := must(f.cq.Poll(make([]verbs.Completion, 3))); posted != 1 || flushed != 1 {
			t.Errorf("%+v: %d requests were posted and %d flushed, want only the one before it", bad, posted, flushed)
		}
		return err
	}
	mw, foreign, closed := keep(t, must(f.pd.NewMW(verbs.MWOptions{}))),
		keep(t, must(newFixture(t).pd.NewMW(verbs.MWOptions{}))), must(f.pd.NewMW(verbs.MWOptions{}))
	check(closed.Close())
	one, largest := []verbs.Piece{{Len: 4}}, verbs.Piece{Len: f.device.Limits().MessageSize}
	type request = verbs.SendRequest
	bind := func(mw *verbs.MW, change func(*request)) error {
		r := request{Op: verbs.OpBind, Window: mw, Key: mw.NextKey(), Local: one}
		change(&r)
		return post(r)
	}
	wantRefusals(t, map[string]refusal{
		"a receive's op":     {post(request{Op: verbs.OpRecv}), verbs.ErrInvalid, "receive can't be posted"},
		"unknown op":         {post(request{Op: 200}), verbs.ErrInvalid, "Op(200)"},
		"unsupported op":     {post(request{Op: verbs.OpSendImmediate}), verbs.ErrUnsupported, "has no send with immediate"},
		"unknown flags":      {post(request{Flags: 0x40}), verbs.ErrInvalid, "0x40"},
		"inline and local":   {post(request{Inline: []byte{1}, Local: one}), verbs.ErrInvalid, "Inline is for"},
		"inline read":        {post(request{Op: verbs.OpRead, Inline: []byte{1}}), verbs.ErrInvalid, "Inline is for"},
		"too much inline":    {post(request{Inline: make([]byte, 9)}), verbs.ErrLimit, "MaxInline is 8"},
		"too many pieces":    {post(request{Local: make([]verbs.Piece, 3)}), verbs.ErrLimit, "SendPieces is 2"},
		"negative piece":     {post(request{Local: []verbs.Piece{{Len: -1}}}), verbs.ErrInvalid, "negative length"},
		"too long":           {post(request{Local: []verbs.Piece{largest, {Len: 1}}}), verbs.ErrLimit, "split it"},
		"overflowing length": {post(request{Local: []verbs.Piece{{Len: 2}, {Len: math.MaxInt}}}), verbs.ErrLimit, "split it"},
		"short atomic":       {post(request{Op: verbs.OpFetchAdd, Local: one}), verbs.ErrInvalid, "8 bytes"},
		"atomic of nothing":  {post(request{Op: verbs.OpCompareSwap}), verbs.ErrInvalid, "8 bytes"},
		"bind of no window":  {bind(mw, func(r *request) { r.Window = nil }), verbs.ErrInvalid, "needs a Window"},
		"foreign window":     {bind(foreign, func(*request) {}), verbs.ErrInvalid, "queue pair's domain"},
		"closed window":      {bind(closed, func(*request) {}), verbs.ErrClosed, "memory window"},
		"bind to nothing":    {bind(mw, func(r *request) { r.Local = nil }), verbs.ErrInvalid, "one piece"},
		"bind local rights":  {bind(mw, func(r *request) { r.Access = verbs.LocalWrite }), verbs.ErrInvalid, "only remote rights"},
		"bind a wrong key":   {bind(mw, func(r *request) { r.Key ^= 0x100 }), verbs.ErrInvalid, "NextKey"},
	})
}

func TestBadReceives(t *testing.T) {
	f := newFixture(t)
	srq := keep(t, must(f.pd.NewSRQ(verbs.SRQOptions{Pieces: 2})))
	qp, sharing := f.qp(verbs.QPOptions{RecvPieces: 2}), f.qp(verbs.QPOptions{SRQ: srq})
	rig.Is(t, errorOf(sharing.PostRecv(make([]verbs.RecvRequest, 1))), verbs.ErrInvalid, "posted to its SRQ")
	for _, post := range []func([]verbs.RecvRequest) (int, error){qp.PostRecv, srq.PostRecv} {
		for kind, local := range map[error][]verbs.Piece{
			verbs.ErrLimit:   make([]verbs.Piece, 3),
			verbs.ErrInvalid: {{Len: 1}, {Len: -1}},
		} {
			posted, err := post([]verbs.RecvRequest{{}, {Local: local}, {}})
			if rig.Is(t, err, kind, "piece"); posted != 1 {
				t.Errorf("%d receives were posted, want only the one before %+v", posted, local)
			}
		}
	}
}

func TestBadModify(t *testing.T) {
	f := newFixture(t)
	qp := f.qp(verbs.QPOptions{})
	before := qp.Query()
	type attrs = verbs.QPAttrs
	wantRefusals(t, map[string]refusal{
		"unknown mask":     {qp.Modify(attrs{}, 1<<20), verbs.ErrInvalid, "0x100000"},
		"unknown state":    {enter(qp, 9), verbs.ErrInvalid, "state 9"},
		"skipped state":    {enter(qp, verbs.StateReadyToSend), verbs.ErrState, `"init" doesn't lead to "ready to send"`},
		"out of band":      {enter(qp, verbs.StateReadyToReceive), verbs.ErrUnsupported, "out-of-band"},
		"address":          {errorOf(qp.Address()), verbs.ErrUnsupported, "out-of-band"},
		"stray peer":       {qp.Modify(attrs{}, verbs.AttrPeer), verbs.ErrInvalid, "AttrPeer"},
		"local rights":     {qp.Modify(attrs{Access: verbs.LocalWrite}, verbs.AttrAccess), verbs.ErrInvalid, "only remote rights"},
		"timeout":          {qp.Modify(attrs{Timeout: -1}, verbs.AttrTimeout|verbs.AttrState), verbs.ErrInvalid, "negative"},
		"receiver timeout": {qp.Modify(attrs{ReceiverTimeout: -1}, verbs.AttrReceiverTimeout), verbs.ErrInvalid, "negative"},
		"MaxReads":         {qp.Modify(attrs{MaxReads: -1}, verbs.AttrMaxReads), verbs.ErrInvalid, "MaxReads"},
		"MaxPeerReads":     {qp.Modify(attrs{MaxPeerReads: math.MaxInt}, verbs.AttrMaxPeerReads), verbs.ErrLimit, "MaxPeerReads"},
	})
	if after := qp.Query(); after != before {
		t.Errorf("failed calls changed the attributes from %+v to %+v", before, after)
	}
}

func TestBadListenAndConnect(t *testing.T) {
	ctx, f := patiently(t), newFixture(t)
	listen := func(options verbs.ListenOptions) error { return errorOf(f.device.Listen("127.0.0.1:0", options)) }
	connect := func(address string) error {
		return errorOf(f.qp(verbs.QPOptions{}).Connect(ctx, address, verbs.ConnOptions{}))
	}
	gone := f.listener()
	check(gone.Close())
	wantRefusals(t, map[string]refusal{
		"backlog":           {listen(verbs.ListenOptions{Backlog: math.MaxInt}), verbs.ErrLimit, "Backlog"},
		"handshake timeout": {listen(verbs.ListenOptions{HandshakeTimeout: -1}), verbs.ErrInvalid, "HandshakeTimeout"},
		"listen, no port":   {errorOf(f.device.Listen("127.0.0.1", verbs.ListenOptions{})), verbs.ErrInvalid, "port"},
		"connect, no port":  {connect("127.0.0.1"), verbs.ErrInvalid, "port"},
		"nobody listens":    {connect(gone.Addr().String()), verbs.ErrRefused, gone.Addr().String()},
	})
}

func TestBadAcceptLeavesTheRequest(t *testing.T) {
	ctx, f := patiently(t), newFixture(t)
	request, outcome := f.request()
	qp, failed := f.qp(verbs.QPOptions{}), f.qp(verbs.QPOptions{})
	check(enter(failed, verbs.StateError))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	accept := func(ctx context.Context, qp *verbs.QP) error { return request.Accept(ctx, qp, verbs.ConnOptions{}) }
	wantRefusals(t, map[string]refusal{
		"no queue pair":  {accept(ctx, nil), verbs.ErrInvalid, "a queue pair"},
		"another device": {accept(ctx, newFixture(t).qp(verbs.QPOptions{})), verbs.ErrInvalid, "listener's device"},
		"wrong state":    {accept(ctx, failed), verbs.ErrState, `in "error"`},
		"ended context":  {accept(ended, qp), context.Canceled, "accept from"},
	})
	check(accept(ctx, qp))
	check(<-outcome)
	rig.Is(t, accept(ctx, f.qp(verbs.QPOptions{})), verbs.ErrClosed)
}
