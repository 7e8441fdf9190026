//go:build linux

package shm

import (
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func TestLIDAloneLeadsToItsDevice(t *testing.T) {
	var posts [2]*post
	for i := range posts {
		h := newHost(t, Options{})
		rig.Check(t, h.device.ClaimLID())
		posts[i] = h.newPost(t, places)
	}
	sender, receiver := posts[0], posts[1]
	if lid := receiver.address.LID; lid == 0 || lid == sender.address.LID {
		t.Fatalf("the LIDs are %d and %d", sender.address.LID, lid)
	}
	byLID := verbs.QPAddress{LID: receiver.address.LID, QPN: receiver.address.QPN}
	sender.send(sender.destination(byLID), 7)
	receiver.expect(7)

	_, err := newHost(t, Options{}).PD.NewAH(byLID.Path())
	rig.Is(t, err, verbs.ErrInvalid)
}
