//go:build interop

package interop

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// This file speaks the protocol of rping, from rdma-core. In one ping the client
// advertises a source, which the server reads, and then a sink, into which the
// server writes the same text. The server ends each step with a send.

const (
	// advertSize is the size of every send: an address, a key and a length.
	advertSize  = 16
	maxPingSize = 64<<10 - 1
	pings       = 5
)

type rping struct {
	*endpoint
	inbox  *verbs.MR
	nudges bool
}

// newRping prepares an endpoint that isn't connected yet.
func newRping(e *endpoint) *rping {
	r := &rping{endpoint: e, inbox: e.region(advertSize)}
	r.postRecv(whole(r.inbox))
	return r
}

func (r *rping) advertise(mr *verbs.MR) {
	at := mr.Remote(0)
	advert := binary.BigEndian.AppendUint64(nil, at.Addr)
	advert = binary.BigEndian.AppendUint32(advert, at.Key)
	advert = binary.BigEndian.AppendUint32(advert, uint32(len(mr.Bytes())))
	r.do(verbs.SendRequest{Op: verbs.OpSend, Inline: advert})
}

func (r *rping) goAhead() {
	r.do(verbs.SendRequest{Op: verbs.OpSend, Inline: make([]byte, advertSize)})
}

// await waits for the peer's next send. Only a client's has a meaning.
func (r *rping) await() (at verbs.Remote, size int) {
	r.t.Helper()
	if c := r.receive(); c.Len != advertSize {
		r.t.Fatalf("rping sent %d bytes, want %d", c.Len, advertSize)
	}
	b := r.inbox.Bytes()
	at = verbs.Remote{Addr: binary.BigEndian.Uint64(b), Key: binary.BigEndian.Uint32(b[8:])}
	size = int(binary.BigEndian.Uint32(b[12:]))
	r.postRecv(whole(r.inbox))
	return at, size
}

// nudge sends empty writes until the armed queue has a message. siw sends its MPA
// reply before it watches the socket, and overlooks what comes in between until
// more does.
func (r *rping) nudge() {
	for {
		select {
		case <-r.arrived.Notified():
			return
		case <-r.ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
			r.do(verbs.SendRequest{Op: verbs.OpWrite})
		}
	}
}

// admitClient starts rping's client in the guest, and accepts it.
func (r *rping) admitClient(family family, size int) (wait func() error) {
	listener := r.listen(net.JoinHostPort(family.host, "0"))
	wait = startInGuest(r.t, rpingCommand("-c", family.host, int(listener.Addr().Port()), size)...)
	r.t.Cleanup(func() { _ = r.qp.Close() }) // so that a failed test doesn't leave rping waiting
	r.accept(listener)
	return wait
}

func rpingCommand(role, address string, port, size int) []string {
	return strings.Fields(fmt.Sprintf("rping %s -V -a %s -p %d -S %d -C %d", role, address, port, size, pings))
}

// ping is the client's part.
func (r *rping) ping(count, size int) {
	source, sink := r.region(size), r.region(size)
	random := rand.New(rand.NewPCG(uint64(size), 0))
	rig.Check(r.t, r.arrived.Arm(verbs.ArmNext))
	for i := range count {
		// The server writes back a C string, so only the last byte is zero.
		for j := range size - 1 {
			source.Bytes()[j] = byte(1 + random.IntN(255))
		}
		sink.Bytes()[size-1] = 0xFF
		r.advertise(source)
		if i == 0 && r.nudges {
			r.nudge()
		}
		r.await()
		r.advertise(sink)
		r.await()
		if !bytes.Equal(sink.Bytes(), source.Bytes()) {
			r.t.Fatalf("ping %d came back changed", i)
		}
	}
}

// serve is the server's part.
func (r *rping) serve(count, size int) {
	text := r.region(size)
	for i := range count {
		source, length := r.await()
		if length != size {
			r.t.Fatalf("rping advertised %d bytes, want %d", length, size)
		}
		r.do(verbs.SendRequest{Op: verbs.OpRead, Local: whole(text), Remote: source})
		if !bytes.Equal(text.Bytes(), pingText(i, size)) {
			r.t.Fatalf("ping %d reads %.80q", i, text.Bytes())
		}
		r.goAhead()
		sink, _ := r.await()
		r.do(verbs.SendRequest{Op: verbs.OpWrite, Local: whole(text), Remote: sink})
		r.goAhead()
	}
}

// pingText returns what rping's client offers in its nth ping.
func pingText(n, size int) []byte {
	text := fmt.Appendf(nil, "rdma-ping-%d: ", n)
	for i := n; len(text) < size-1; i++ {
		text = append(text, byte('A'+i%('z'-'A'+1)))
	}
	return append(text, 0)
}
