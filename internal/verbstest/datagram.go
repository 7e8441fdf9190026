package verbstest

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"

	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

func datagramCases() []testCase {
	return []testCase{
		symmetric("datagram/sizes", datagramSizes, datagrams),
		twoSided("datagram/answer", askByDatagram, answerByDatagram, datagrams),
		symmetric("datagram/many-queue-pairs", manyStations, datagrams, sharedReceive),
		symmetric("datagram/patterns", patternedDatagrams, datagrams),
		symmetric("datagram/no-allocation", datagramAllocations, datagrams),
		symmetric("datagram/multicast", multicast, datagrams, groups),
		twoSided("datagram/resolve", resolveService, offerService, datagrams),
		oneSided("datagram/drops", datagramDrops, datagrams, countedDrops),
		oneSided("datagram/states", datagramStates, datagrams),
		oneSided("datagram/faults", datagramFaults, datagrams),
		oneSided("datagram/bad-calls", badDatagramCalls, datagrams),
	}
}

// A station is a datagram queue pair, with a place in one region for each of its receives.
type station struct {
	*conn
	inbox *verbs.MR
}

const (
	places    = 64
	placeSize = verbs.GRHSize + 4*kib
)

func (s *side) newStation(options verbs.QPOptions) station {
	options.Type = verbs.Datagram
	return station{s.newConn(options), s.region(heap, places*placeSize)}
}

func (s *side) readyStation() station { return s.newStation(verbs.QPOptions{}).ready() }

func (t station) ready() station {
	t.enter(verbs.StateReadyToReceive)
	t.enter(verbs.StateReadyToSend)
	return t
}

func (t station) address() verbs.QPAddress { return get(t.qp.Address()) }

func (s *side) destination(a verbs.QPAddress) verbs.Destination {
	return verbs.Destination{AH: keep(s, get(s.pd.NewAH(a.Path()))), QPN: a.QPN, QKey: verbs.OwnQKey}
}

// pair returns the station of the other side, which calls it too, having posted its receives.
func (t station) pair() verbs.Destination { return t.destination(swap(t.side, t.address())) }

func (t station) expect(ids ...int) {
	for _, id := range ids {
		t.offer(id, part(t.inbox, id*placeSize, placeSize))
	}
}

func (t station) place(id int) []byte { return t.inbox.Bytes()[id*placeSize:][:placeSize] }

// datagram returns one of n bytes that depend on id.
func datagram(id, n int, to verbs.Destination) verbs.SendRequest {
	return verbs.SendRequest{ID: uint64(id), Op: verbs.OpSend, Inline: noise(id, n), To: to}
}

// heard checks the next completion of a receive but for its sender's port, and returns it.
func (t station) heard(want verbs.Completion) verbs.Completion {
	got := t.next(t.recvCQ)
	want.SourceLID, want.SourceUDPPort = got.SourceLID, got.SourceUDPPort
	t.match(got, want)
	return got
}

// arrived checks that receive id completes next, with datagram(seed, n) from that queue pair.
func (t station) arrived(id, seed, n int, from uint32) verbs.Completion {
	got := t.heard(verbs.Completion{ID: uint64(id), Op: verbs.OpRecv, Len: verbs.GRHSize + n, SourceQPN: from})
	wantNoise("the datagram", t.place(id)[verbs.GRHSize:][:n], seed)
	return got
}

func (s *side) awaitCount(name string, want uint64) {
	s.until("the counter "+name, func() bool { return get(s.device.Counters())[name] == want })
}

func datagramSizes(s *side) {
	t := s.readyStation()
	to, source := t.pair(), s.filled(allocated, 4*kib, 5)
	mtu := to.AH.MTU()
	require(mtu >= 256 && mtu <= s.limits.DatagramSize, "the MTU is %d, and the limit %d", mtu, s.limits.DatagramSize)
	for id, n := range []int{0, 1, 2, 3, 8, 61, 72, 73, 255, mtu - 1, mtu} {
		s.stepf("%d bytes", n)
		t.expect(2 * id)
		t.offer(2*id+1, append(part(t.inbox, (2*id+1)*placeSize, 7), t.inbox.Slice((2*id+1)*placeSize+7, verbs.GRHSize-7+n)))
		s.meet()
		plain := verbs.SendRequest{ID: 1, Op: verbs.OpSend, Local: part(source, 0, n), To: to}
		t.do(plain, verbs.SendRequest{
			ID: 2, Op: verbs.OpSendImmediate, Flags: verbs.Solicited, Immediate: immediateOf(id),
			Local: append(part(source, 0, n/2), source.Slice(n/2, n-n/2)), To: to,
		})
		t.arrived(2*id, 5, n, to.QPN)
		wantZeros("what follows the datagram", t.place(2 * id)[verbs.GRHSize+n:])
		t.heard(verbs.Completion{
			ID: uint64(2*id + 1), Op: verbs.OpRecvImmediate, Len: verbs.GRHSize + n, Immediate: immediateOf(id), Solicited: true, SourceQPN: to.QPN,
		})
		wantNoise("the scattered datagram", t.place(2*id + 1)[verbs.GRHSize:][:n], 5)
	}
}

const someClass = 0x68

func askByDatagram(s *side) {
	t, server := s.readyStation(), hear[verbs.QPAddress](s)
	path := server.Path()
	path.TrafficClass, path.HopLimit = someClass, 3
	t.expect(0)
	tell(s, t.address())
	t.do(datagram(1, 10, verbs.Destination{AH: keep(s, get(s.pd.NewAH(path))), QPN: server.QPN, QKey: verbs.OwnQKey}))
	t.arrived(0, 2, 20, server.QPN)
}

// answerByDatagram is asleep when the question comes.
func answerByDatagram(s *side) {
	t := s.readyStation()
	own := t.address()
	equal("the first GID", get(s.device.GIDs())[0], own.GID)
	t.expect(0)
	must(t.recvCQ.Arm(verbs.ArmNext))
	tell(s, own)
	client := hear[verbs.QPAddress](s)
	select {
	case <-t.recvCQ.Notified():
	case <-s.ctx.Done():
	}
	question := t.arrived(0, 1, 10, client.QPN)
	want := client.Path()
	want.Source, want.TrafficClass = own.GID, someClass
	path := get(verbs.ReturnPath(question, t.place(0)))
	equal("the return path", path, want)
	ah := get(s.pd.NewAH(path))
	t.do(datagram(2, 20, verbs.Destination{AH: ah, QPN: question.SourceQPN, QKey: t.qp.Query().QKey}))
	must(errors.Join(ah.Close(), t.qp.Close())) // which mustn't lose what has completed
}

// manyStations has each queue pair send to each of the other side's, in one batch.
func manyStations(s *side) {
	const count = 6
	srq, cq, inbox := keep(s, get(s.pd.NewSRQ(verbs.SRQOptions{}))), s.newCQ(0), s.region(heap, count*count*64)
	for i := range count * count {
		get(srq.PostRecv([]verbs.RecvRequest{{ID: uint64(i), Local: part(inbox, i*64, 64)}}))
	}
	var stations []station
	var peers []verbs.Destination
	for range count {
		t := s.newStation(verbs.QPOptions{SRQ: srq, RecvCQ: cq, SendDepth: 2}).ready()
		stations, peers = append(stations, t), append(peers, t.pair())
	}
	for _, t := range stations {
		var batch []verbs.SendRequest
		for _, to := range peers {
			batch = append(batch, datagram(int(t.qp.Number()+3*to.QPN), 24, to))
		}
		for len(batch) > 0 {
			n, err := t.qp.PostSend(batch)
			require(n > 0, "nothing was posted: %v", err)
			t.completed(batch[:n]...)
			batch = batch[n:]
		}
	}
	seen := make(map[[2]uint32]bool)
	for range count * count {
		c := s.next(cq)
		equal("the length", c.Len, 64)
		wantNoise("the datagram", inbox.Bytes()[c.ID*64+verbs.GRHSize:][:24], int(c.SourceQPN+3*c.QPN))
		seen[[2]uint32{c.SourceQPN, c.QPN}] = true
	}
	equal("pairs that were heard", len(seen), count*count)
}

// patternedDatagrams has more runs than a list takes, and a receive whose pattern also cuts the header.
func patternedDatagrams(s *side) {
	const runs, block, stride = 16, 8, 24
	const header = verbs.GRHSize / block
	spread := func(count int) *pattern.Pattern {
		return get(pattern.Compile(pattern.Strided{Count: count, Block: block, Stride: stride}))
	}
	t, source := s.readyStation(), s.filled(heap, runs*stride, 9)
	get(t.qp.PostRecv([]verbs.RecvRequest{{Local: whole(t.inbox), Pattern: spread(header + runs)}}))
	to := t.pair()
	t.do(verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Fence, Local: whole(source), LocalPattern: spread(runs), To: to})
	t.heard(verbs.Completion{Op: verbs.OpRecv, Len: verbs.GRHSize + runs*block, SourceQPN: to.QPN})
	for i := range runs {
		got := t.inbox.Bytes()[(header+i)*stride:][:stride]
		sameBytes("a run", got[:block], source.Bytes()[i*stride:][:block])
		wantZeros("a gap", got[block:])
	}
}

func datagramAllocations(s *side) {
	const batch = 8
	t, source := s.readyStation(), s.filled(heap, 256, 1)
	sends, receives, completions := make([]verbs.SendRequest, batch), make([]verbs.RecvRequest, batch), make([]verbs.Completion, batch)
	for i := range receives {
		receives[i].Local = part(t.inbox, i*placeSize, placeSize)
	}
	for range 2 { // the other side may be a round ahead
		get(t.qp.PostRecv(receives))
	}
	to := t.pair()
	for i := range sends {
		sends[i] = verbs.SendRequest{Op: verbs.OpSend, Local: part(source, 0, 32*i), To: to}
	}
	take := func(cq *verbs.CQ) {
		for n := 0; n < batch; {
			n += get(cq.Wait(s.ctx, completions[n:]))
		}
	}
	fewest := fewestAllocations(func() {
		get(t.qp.PostSend(sends))
		take(t.sendCQ)
		take(t.recvCQ)
		get(t.qp.PostRecv(receives))
	})
	require(fewest == 0, "every round of %d datagrams made at least %d allocations", batch, fewest)
}

// someGroup returns a group that no other run is likely to be in.
func someGroup() verbs.GID {
	return netip.AddrFrom4([4]byte{239, 200 + rand.N[byte](50), rand.N[byte](255), rand.N[byte](255)}).As16()
}

func multicast(s *side) {
	group, first, second, outsider := someGroup(), s.readyStation(), s.readyStation(), s.readyStation()
	if other := swap(s, group); !s.initiates {
		group = other
	}
	to := s.destination(verbs.QPAddress{GID: group, QPN: verbs.MulticastQPN})
	sender := first.qp.Number()
	if other := swap(s, sender); !s.initiates {
		sender = other
	}
	round := func(id int, members ...station) {
		s.stepf("round %d", id)
		if s.meet(); s.initiates {
			first.do(datagram(id, 100, to))
		}
		for _, t := range members {
			path := get(verbs.ReturnPath(t.arrived(0, id, 100, sender), t.place(0)))
			equal("the source of an answer to a group", path.Source, verbs.GID{})
			t.expect(0)
		}
		for _, t := range []station{first, second, outsider} {
			quiet(t.recvCQ)
		}
		s.meet()
	}
	for _, t := range []station{first, second, outsider} {
		t.expect(0)
	}
	round(1)
	must(errors.Join(first.qp.Attach(group), first.qp.Attach(group)))
	round(2, first)
	must(second.qp.Attach(group))
	round(3, first, second)
	must(first.qp.Detach(group))
	round(4, second)
	second.enter(verbs.StateReset) // it stays attached, also when it is closed at the end
	second.enter(verbs.StateInit)
	second.ready().expect(0)
	round(5, second)
}

// serviceKey returns one of the suite's own, if a listener can announce that.
func (t station) serviceKey() uint32 {
	if !t.onAdapter() {
		return 0x5eed
	}
	return t.qp.Query().QKey
}

func resolveService(s *side) {
	t, address := s.readyStation(), hear[string](s)
	_, err := s.device.Resolve(s.ctx, address, verbs.ConnOptions{PrivateData: []byte("stranger")})
	rejection, ok := errors.AsType[*verbs.RejectError](err)
	require(ok, "got the error %v, want a rejection", err)
	s.samePrivate("the rejection", rejection.PrivateData, []byte("no"))

	for range 2 {
		service := get(s.device.Resolve(s.ctx, address, verbs.ConnOptions{PrivateData: noise(1, s.limits.PrivateData)}))
		s.samePrivate("the listener's private data", service.PrivateData, noise(2, s.limits.PrivateData))
		equal("the key", service.QKey, t.serviceKey())
		t.do(datagram(3, 30, verbs.Destination{AH: keep(s, get(s.pd.NewAH(service.Path))), QPN: service.QPN, QKey: service.QKey}))
	}
	tell(s, t.qp.Number())
	unanswered := func(err error) { // a refusal takes half a second of retries
		require(errors.Is(err, verbs.ErrRefused) || errors.Is(err, context.DeadlineExceeded), "got the error %v, want a refusal", err)
	}
	unanswered(errorOf(s.newConn(verbs.QPOptions{}).qp.Connect(s.briefly(), address, verbs.ConnOptions{})))
	s.meet()
	s.meet()
	unanswered(errorOf(s.device.Resolve(s.briefly(), address, verbs.ConnOptions{})))
}

func offerService(s *side) {
	t, idle := s.readyStation(), s.newStation(verbs.QPOptions{})
	must(t.qp.Modify(verbs.QPAttrs{QKey: t.serviceKey()}, verbs.AttrQKey))
	t.expect(0, 1)
	listener := keep(s, get(s.device.Listen(s.anyPort(), verbs.ListenOptions{Type: verbs.Datagram})))
	tell(s, listener.Addr().String())
	must(get(listener.Next(s.ctx)).Reject([]byte("no")))
	for range 2 {
		request := get(listener.Next(s.ctx))
		s.samePrivate("the client's private data", request.Info().PrivateData, noise(1, s.limits.PrivateData))
		wantError(request.Accept(s.ctx, s.newConn(verbs.QPOptions{}).qp, verbs.ConnOptions{}), verbs.ErrInvalid)
		wantError(request.Accept(s.ctx, idle.qp, verbs.ConnOptions{}), verbs.ErrState)
		must(request.Accept(s.ctx, t.qp, verbs.ConnOptions{PrivateData: noise(2, s.limits.PrivateData)}))
	}
	client := hear[uint32](s)
	t.arrived(0, 3, 30, client)
	t.arrived(1, 3, 30, client)
	s.meet()
	wantError(errorOf(listener.Next(s.briefly())), context.DeadlineExceeded) // connections have ports of their own
	must(listener.Close())
	s.meet()
}
