//go:build interop

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// pingSizes fit one frame, a few of siw's, and more than one of Darter's.
var pingSizes = []int{61, 4001, maxPingSize}

// An siwMode is how siw starts a connection.
type siwMode struct{ crc, peerToPeer bool }

func (m siwMode) apply(t *testing.T) {
	bit := map[bool]int{true: 1}
	lab(t, "exec", "sh", "-c", fmt.Sprintf("cd /sys/module/siw/parameters && echo %d >mpa_crc_required && echo %d >peer_to_peer",
		bit[m.crc], bit[m.peerToPeer]))
}

func TestSiw(t *testing.T) {
	bootLab(t, "siw", 1)
	inLab(t, func() {
		port := 7174
		for _, mode := range []siwMode{{false, false}, {true, false}, {false, true}, {true, true}} {
			mode.apply(t)
			for _, family := range []family{ipv4, ipv6} {
				for _, size := range pingSizes {
					name := fmt.Sprintf("crc=%t,p2p=%t,%s,%d", mode.crc, mode.peerToPeer, family.name, size)
					port++
					t.Run("client/"+name, func(t *testing.T) { pingSiw(t, mode, family, port, size) })
					t.Run("server/"+name, func(t *testing.T) { serveSiw(t, mode, family, size) })
				}
			}
		}
		t.Run("patterns", usePatterns)
		for _, refusal := range refusals {
			t.Run("terminate/"+refusal.name, refusal.run)
		}
	})
}

func pingSiw(t *testing.T, mode siwMode, family family, port, size int) {
	wait := serveInGuest(t, port, rpingCommand("-s", family.guest, port, size)...)
	var log rig.Log
	options := iwarp.Options{Logger: log.Logger(), CRC: iwarp.CRCNever}
	if mode.crc {
		options.CRC = iwarp.CRCAlways
	}
	r := newRping(newEndpoint(t, options))
	r.connect(net.JoinHostPort(family.guest, strconv.Itoa(port)))
	r.nudges = true
	r.ping(pings, size)
	rig.Check(t, r.qp.Disconnect(r.ctx))
	rig.Check(t, wait())
	// Darter always offers peer-to-peer mode, and siw as a listener always agrees.
	expectTerms(t, &log, mode.crc, mpa.RTRWrite)
}

func serveSiw(t *testing.T, mode siwMode, family family, size int) {
	var log rig.Log
	r := newRping(newEndpoint(t, iwarp.Options{Logger: log.Logger(), CRC: iwarp.CRCNever}))
	wait := r.admitClient(family, size)
	r.serve(pings, size)
	rig.Check(t, wait())
	if err := r.ending(); !errors.Is(err, verbs.ErrDisconnected) {
		t.Errorf("the connection ended with %v, want a disconnection", err)
	}
	var rtr mpa.RTR
	if mode.peerToPeer {
		rtr = mpa.RTRWrite
	}
	expectTerms(t, &log, mode.crc, rtr)
}

// usePatterns has siw, which knows nothing of them, carry out patterned accesses. rping's
// client lets its server read the first buffer that it advertises, and write the second.
func usePatterns(t *testing.T) {
	const size = 4000
	siwMode{peerToPeer: true}.apply(t)
	r := newRping(newEndpoint(t, iwarp.Options{}))
	wait := r.admitClient(ipv4, size)
	backwards := pattern.MustCompile(pattern.Strided{Count: size / 8, Block: 8, Stride: -8})
	text, want := r.region(size), make([]byte, size)
	for i := range pings {
		source, _ := r.await()
		r.do(verbs.SendRequest{Op: verbs.OpRead, Local: whole(text), Remote: source, RemotePattern: backwards})
		if rig.Check(t, pattern.Copy(want, nil, pingText(i, size), backwards)); !bytes.Equal(text.Bytes(), want) {
			t.Fatalf("ping %d reads %.80q", i, text.Bytes())
		}
		r.goAhead()
		sink, _ := r.await()
		r.do(verbs.SendRequest{Op: verbs.OpWrite, Local: whole(text), Remote: sink, RemotePattern: backwards})
		r.goAhead()
	}
	rig.Check(t, wait()) // rping has compared the two
}

// A refusal is a request that makes siw send a Terminate.
type refusal struct {
	name          string
	op            verbs.Op
	keyBits       uint32 // flipped in the advertised key
	offset, bytes int
	cause         rdmap.Cause
	status        verbs.Status
}

const refusalSize = 64

var refusals = []refusal{
	{"read-wrong-key", verbs.OpRead, 1 << 30, 0, 8, rdmap.InvalidSTag, verbs.StatusRemoteAccess},
	{"read-out-of-bounds", verbs.OpRead, 0, refusalSize - 7, 8, rdmap.BoundsViolation, verbs.StatusRemoteAccess},
	{"write-wrong-key", verbs.OpWrite, 1 << 30, 0, 8, rdmap.TaggedInvalidSTag, verbs.StatusRemoteAccess},
	{"write-out-of-bounds", verbs.OpWrite, 0, refusalSize - 7, 8, rdmap.TaggedBoundsViolation, verbs.StatusRemoteAccess},
	// siw gives the same cause for a receive that is too short as for none.
	{"send-too-long", verbs.OpSend, 0, 0, advertSize + 1, rdmap.NoBuffer, verbs.StatusReceiverNotReady},
	{"atomic", verbs.OpFetchAdd, 0, 0, 8, rdmap.UnexpectedOpcode, verbs.StatusRemoteInvalidRequest},
}

func (f refusal) run(t *testing.T) {
	r := newRping(newEndpoint(t, iwarp.Options{}))
	r.admitClient(ipv4, refusalSize)
	at, _ := r.await()
	at.Key ^= f.keyBits
	completion := r.try(verbs.SendRequest{Op: f.op, Local: whole(r.region(f.bytes)), Remote: at.At(f.offset)})

	err := r.ending()
	if fault, ok := errors.AsType[*verbs.QPError](err); !ok || fault.Status != f.status || !strings.HasSuffix(fault.Reason, f.cause.String()) {
		t.Errorf("the connection ended with %q, want %q for %q", err, f.status, f.cause)
	}
	// A send or write has completed by the time that siw sees it.
	if f.op >= verbs.OpRead && completion.Status != f.status {
		t.Errorf("the request completed with %q, want %q", completion.Status, f.status)
	}
}

// expectTerms checks that the connection was of the kind that the test set out to make.
func expectTerms(t *testing.T, log *rig.Log, crc bool, rtr mpa.RTR) {
	t.Helper()
	rig.WantText(t, log.String(), fmt.Sprintf("crc=%t rtr=%v ", crc, rtr))
}
