//go:build linux

package shm

import (
	"net"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// takeName listens for a GID's senders, and answers none, like a frozen device.
func takeName(t *testing.T, gid verbs.GID) net.Listener {
	ln, err := net.Listen(network, namePrefix+ringsName(gid))
	rig.Check(t, err)
	t.Cleanup(func() { _ = ln.Close() }) // the test may have closed it
	return ln
}

// flood sends so many full datagrams to each of so many queue pairs.
func (p *post) flood(gid verbs.GID, queuePairs uint32, each int) {
	request := []verbs.SendRequest{{
		Flags: verbs.Unsignalled, Local: []verbs.Piece{p.Heap(datagramSize).Slice(0, datagramSize)}, To: p.destination(verbs.QPAddress{GID: gid}),
	}}
	for i := range queuePairs {
		request[0].To.QPN = i + 2
		for range each {
			_, err := p.qp.PostSend(request)
			rig.Check(p.t, err)
		}
	}
}

func TestFrozenDeviceTakesOnlyItsShare(t *testing.T) {
	const queuePairs, each = 2 * maxFetchers, 80 // which is more than maxWaitingBytes
	sender, healthy, gid := newPost(t), newPost(t), ownGID()
	frozen := takeName(t, gid)
	sender.flood(gid, queuePairs, each)
	sender.inside(func(s *station) {
		if s.fetchers > maxFetchersPerGID || s.waitingBytes > 2*maxWaitingBytesPerGID {
			t.Fatalf("one device has %d fetchers and %d bytes", s.fetchers, s.waitingBytes)
		}
	})
	to := sender.destination(healthy.address)
	for i := range uint64(each) {
		sender.send(to, i)
	}
	for i := range uint64(each) {
		healthy.expect(i)
	}

	rig.Check(t, frozen.Close())
	rig.Eventually(t, "nothing waits", func() (empty bool) {
		sender.inside(func(s *station) { empty = s.fetchers == 0 && s.waitingBytes == 0 && len(s.backlogs) == 0 })
		return empty
	})
	if got := sender.count("dropped_no_room") + sender.count("dropped_misaddressed") + sender.count("send_errors"); got != queuePairs*each {
		t.Errorf("%d datagrams count as dropped, want %d", got, queuePairs*each)
	}
}

func TestFirstParcelsHaveRoomOfTheirOwn(t *testing.T) {
	for waiting, want := range map[int]uint64{maxWaitingBytes: fewParcels, 2 * maxWaitingBytes: 0} {
		sender, gid := newPost(t), ownGID()
		to := sender.destination(verbs.QPAddress{GID: gid, QPN: 2})
		sender.inside(func(s *station) { s.waitingBytes, s.fetchers = waiting, maxFetchers }) // as if other devices had them
		for range 2 * fewParcels {
			sender.send(to, 0)
		}
		if got := 2*fewParcels - sender.count("dropped_no_room"); got != want {
			t.Errorf("behind %d bytes, %d datagrams wait, want %d", waiting, got, want)
		}
		sender.inside(func(s *station) { s.fetchers = 0 })
	}
}
