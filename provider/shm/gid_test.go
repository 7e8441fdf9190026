//go:build linux

package shm

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os/exec"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

func otherUsersGID() verbs.GID { return newGID(sys.UserNamespace(), sys.OwnUser()+1) }

func TestFalseSourcesAreMalformed(t *testing.T) {
	receiver := newPost(t)
	r, _ := receiver.borrowRing()
	labels := []label{
		{from: verbs.GID{}},
		{from: someGroup().GID},
		{from: netip.MustParseAddr("224.0.0.1").As16()},
		{from: otherUsersGID()},
		{from: ownGID(), sourceQP: verbs.MulticastQPN},
		{from: ownGID(), sourceQP: 1 << 31},
		{from: ownGID(), sourceQP: verbs.MulticastQPN - 1}, // the only true one
	}
	for i, l := range labels {
		position, _, _ := r.claim(1, new(uint64))
		l.to, l.qkey, l.length = receiver.address.GID, receiver.qp.Query().QKey, 8
		r.cell(position).label = l
		binary.NativeEndian.PutUint64(r.payload(position, l.length), uint64(i))
		r.cell(position).stamp.Store(position + 1)
	}
	want := uint64(len(labels) - 1)
	if receiver.expect(want); receiver.count("dropped_malformed") != want {
		t.Errorf("the counters are %v, want %d malformed", receiver.device.Counters(), want)
	}
}

func TestAnotherUsersSocketGetsNothing(t *testing.T) {
	sender, impostor := newPost(t), newHost(t, Options{})
	own := impostor.device.gid
	impostor.device.gid = otherUsersGID()
	rig.Check(t, impostor.device.offerRings())
	taken := impostor.device.gid
	impostor.device.gid = own
	receiver := impostor.newPost(t, 1)

	sender.send(sender.destination(verbs.QPAddress{GID: taken, QPN: receiver.address.QPN}), 1)
	rig.Eventually(t, "the datagram is dropped", func() bool { return sender.count("dropped_misaddressed") == 1 })
	receiver.inside(func(s *station) {
		if len(s.inboxes) != 0 {
			t.Error("the sender has fetched a ring")
		}
	})
}

func TestChangeOfUserIsExplained(t *testing.T) {
	h := newHost(t, Options{})
	h.device.gid = otherUsersGID()
	cq, err := h.Device.NewCQ(verbs.CQOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, cq)
	qp, err := h.PD.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: cq})
	rig.Check(t, err)
	rig.CloseAtEnd(t, qp)
	if err := qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState); !errors.Is(err, verbs.ErrState) {
		t.Errorf("got the error %v, want ErrState", err)
	}
}

// The child's user has another number in its namespace than here, even if this is root.
func TestDatagramsPassBetweenUserNamespaces(t *testing.T) {
	echo := rig.Declare(t, "echo", playEcho(t))
	rig.NeedNamespaces(t, "user namespaces", 0, exec.Command("/proc/self/exe", "-test.run=^$"))
	p := newPost(t)
	renumber := func(cmd *exec.Cmd) { cmd.SysProcAttr.UidMappings[0].ContainerID = 54321 }
	p.send(p.meet(echo.Start(rig.Unshared(0), renumber)), 1)
	p.expect(2)
}
