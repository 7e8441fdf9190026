//go:build interop

package interop

import (
	"bytes"
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A pair is Darter and a puppet.
type pair struct {
	*endpoint
	linux  *puppet
	family family
	local  *verbs.MR
	remote verbs.Remote // the puppet's memory
	seed   uint64
}

// Private data of the most that a request holds.
var question, reply = strings.Repeat("ask?", 14), strings.Repeat("yes!", 14)

func newStrangers(t *testing.T, family family) *pair {
	t.Helper()
	p := &pair{endpoint: facingRxe(t, family, verbs.Reliable, roce.Options{}), family: family}
	p.local, p.linux = p.region(puppetMemory), newPuppet(t)
	return p
}

// newPair returns a pair that is connected.
func newPair(t *testing.T, family family, as role) *pair {
	t.Helper()
	p := newStrangers(t, family)
	if as == asClient {
		p.acceptDarter(p.dialLinux())
	} else {
		p.acceptLinux(p.request(p.dialDarter()))
	}
	return p
}

// dialLinux returns once the puppet has Darter's request. outcome waits for Connect's result.
func (p *pair) dialLinux() (outcome func() (verbs.ConnInfo, error)) {
	p.t.Helper()
	port := strconv.Itoa(newGuestPort())
	p.linux.ask("listen", p.family.guest, port)
	var info verbs.ConnInfo
	done := make(chan error, 1)
	go func() {
		var err error
		info, err = p.qp.Connect(p.ctx, net.JoinHostPort(p.family.guest, port), verbs.ConnOptions{PrivateData: []byte(question)})
		done <- err
	}()
	p.linux.expectEvent("CONNECT_REQUEST 0 " + question)
	return func() (verbs.ConnInfo, error) {
		err := <-done
		return info, err
	}
}

func (p *pair) acceptDarter(outcome func() (verbs.ConnInfo, error)) {
	p.t.Helper()
	p.linux.ask("accept", reply)
	info, err := outcome()
	rig.Check(p.t, err)
	p.expectPrivate(info.PrivateData, reply)
	p.linux.expectEvent("ESTABLISHED 0")
	p.remote = p.linux.region()
}

func (p *pair) dialDarter() *verbs.Listener {
	p.t.Helper()
	listener := p.listen(net.JoinHostPort(p.family.host, "0"))
	p.linux.ask("connect", p.family.host, listener.Addr().Port(), question)
	return listener
}

func (p *pair) acceptLinux(request *verbs.ConnRequest) {
	p.t.Helper()
	p.expectPrivate(request.Info().PrivateData, question)
	rig.Check(p.t, request.Accept(p.ctx, p.qp, verbs.ConnOptions{PrivateData: []byte(reply)}))
	p.linux.expectEvent("ESTABLISHED 0 " + reply)
	p.remote = p.linux.region()
}

// expectPrivate allows for padding, since Linux gives no length.
func (p *pair) expectPrivate(got []byte, want string) {
	p.t.Helper()
	if string(bytes.TrimRight(got, "\x00")) != want {
		p.t.Errorf("the private data is %q, want %q", got, want)
	}
}

// A listener that hesitates outlasts the first try of the other's request.
const darterHesitation, linuxHesitation = 6 * time.Second, 300 * time.Millisecond

func testManager(t *testing.T) {
	t.Run("linux-has-no-listener", func(t *testing.T) {
		e := facingRxe(t, ipv4, verbs.Reliable, roce.Options{})
		_, err := e.qp.Connect(e.ctx, net.JoinHostPort(ipv4.guest, strconv.Itoa(newGuestPort())), verbs.ConnOptions{})
		rig.Is(t, err, verbs.ErrRefused)
	})
	t.Run("darter-has-no-listener", func(t *testing.T) {
		p := newStrangers(t, ipv4)
		p.linux.ask("connect", ipv4.host, p.listen(ipv4.host+":7174").Addr().Port()+1, question)
		p.linux.expectEvent("REJECTED 8") // invalid service ID
	})
	t.Run("linux-rejects", func(t *testing.T) {
		p := newStrangers(t, ipv4)
		outcome := p.dialLinux()
		p.linux.ask("reject", "full")
		_, err := outcome()
		rejection, ok := errors.AsType[*verbs.RejectError](err)
		if !ok {
			t.Fatalf("Connect returned %v, want a rejection", err)
		}
		p.expectPrivate(rejection.PrivateData, "full")
	})
	t.Run("darter-rejects", func(t *testing.T) {
		p := newStrangers(t, ipv4)
		rig.Check(t, p.request(p.dialDarter()).Reject([]byte("full")))
		p.linux.expectEvent("REJECTED 28 full") // by the consumer
	})
	t.Run("linux-hesitates", func(t *testing.T) {
		p := newStrangers(t, ipv4)
		outcome := p.dialLinux()
		time.Sleep(linuxHesitation)
		p.acceptDarter(outcome)
		p.sendBothWays(61)
	})
	t.Run("darter-hesitates", func(t *testing.T) {
		p := newStrangers(t, ipv4)
		request := p.request(p.dialDarter())
		time.Sleep(darterHesitation)
		p.acceptLinux(request)
		p.sendBothWays(61)
	})
	for name, as := range map[string]role{"client": asClient, "server": asServer} {
		t.Run("darter-disconnects-as-"+name, func(t *testing.T) {
			p := newPair(t, ipv4, as)
			done := make(chan error, 1)
			go func() { done <- p.qp.Disconnect(p.ctx) }()
			p.linux.expectEvent("DISCONNECTED 0")
			p.linux.ask("disconnect") // Linux confirms only when its program does
			rig.Check(t, <-done)
		})
		t.Run("linux-disconnects-from-"+name, func(t *testing.T) {
			p := newPair(t, ipv4, as)
			p.postRecv(whole(p.local))
			p.linux.ask("disconnect")
			p.linux.expectEvent("DISCONNECTED 0") // without Darter's answer, its status would be a timeout
			rig.Is(t, p.ending(), verbs.ErrDisconnected)
			if c := p.next(p.arrived); c.Status != verbs.StatusFlushed {
				t.Errorf("a receive completed with %q", c.Status)
			}
		})
	}
}
