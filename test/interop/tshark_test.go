//go:build interop

package interop

import (
	"errors"
	"fmt"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// tshark 4.0 doesn't know two things that Darter sends.
//
// Immediate Data (RFC 7306, opcodes 8 and 9): it checks the CRC and decodes the DDP
// header, but has no name for the opcodes and no field for the 8 bytes. The provider's
// own tests compare those with the RFC.
//
// The enhanced startup of RFC 6581: it shows the flag as a reserved bit, and IRD and ORD
// as the first 4 bytes of private data.

// A conversation is two ends, a relay between them, and the frames due in its recording.
type conversation struct {
	t              *testing.T
	client, server *endpoint
	listener       *verbs.Listener
	relay          *relay
	want           []fields
	sends, fetches int // the client's MSNs
}

func newConversation(t *testing.T, revision int) *conversation {
	c := &conversation{
		t:      t,
		client: newEndpoint(t, iwarp.Options{CRC: iwarp.CRCAlways, MPARevision: revision}),
		server: newEndpoint(t, iwarp.Options{}),
	}
	c.listener = c.server.listen("127.0.0.1:0")
	c.relay = newRelay(t, c.listener.Addr())
	return c
}

// start connects, and has the listener answer.
func (c *conversation) start(answer func(*verbs.ConnRequest) error) error {
	answered := make(chan error, 1)
	go func() {
		request, err := c.listener.Next(c.server.ctx)
		if err == nil {
			err = answer(request)
		}
		answered <- err
	}()
	_, err := c.client.qp.Connect(c.client.ctx, c.relay.address, verbs.ConnOptions{PrivateData: []byte("hello")})
	rig.Check(c.t, <-answered)
	return err
}

func (c *conversation) expect(frames ...fields) { c.want = append(c.want, frames...) }

// startup describes a request or a reply. enhanced is its IRD and ORD, if it has them.
func startup(kind string, revision int, enhanced, privateData string) fields {
	if revision == 2 {
		privateData = enhanced + privateData
	}
	return fields{
		"mpa." + kind: "", "mpa.rev": number(revision), "mpa.marker_flag": "0", "mpa.rej_flag": "0",
		"mpa.pdlength":    number(len(privateData)),
		"mpa.privatedata": octets([]byte(privateData)),
	}
}

func connectRequest(revision int) fields {
	return startup("req", revision, "\x80\x20\xc0\x20", "hello").and(fields{"mpa.crc_flag": "1"})
}

func segment(opcode, ulpdu int) fields {
	return fields{
		"mpa.ulpdulength": number(ulpdu), "mpa.crc_check": "Good CRC32",
		"ddp.dv": "1", "ddp.last_flag": "1", "rdma.version": "1", "rdma.opcode": number(opcode),
	}
}

func tagged(opcode, size int, at verbs.Remote) fields {
	return segment(opcode, 14+size).and(fields{"ddp.tagged_flag": "1", "ddp.stag": number(at.Key), "ddp.tagged_offset": number(at.Addr)})
}

func untagged(opcode, size, queue, msn int) fields {
	return segment(opcode, 18+size).and(fields{"ddp.tagged_flag": "0", "ddp.qn": number(queue), "ddp.msn": number(msn), "ddp.mo": "0"})
}

// A long message is two frames, the first rounded up to a cache line.
const long, longHead, longRest = 100_001, 50_048, 49_953

var unfinished = fields{"ddp.last_flag": "0"}

// sink is where Darter has every read response sent.
var sink = verbs.Remote{Key: 1}

func (c *conversation) expectTagged(opcode, size int, at verbs.Remote) {
	if size == long {
		c.expect(tagged(opcode, longHead, at).and(unfinished))
		size, at = longRest, at.At(longHead)
	}
	c.expect(tagged(opcode, size, at))
}

// greet expects the ready-to-receive message, in which Darter names itself, and the answer. A
// message behind that keeps the client's next frames from racing with it.
func (c *conversation) greet(into *verbs.MR) {
	greeting := tagged(0, 0, verbs.Remote{Key: sink.Key, Addr: 0x4461_7274_6572_0001})
	c.expect(greeting, greeting, untagged(3, 2, 0, 1))
	c.client.postRecv(whole(into))
	c.server.do(verbs.SendRequest{Op: verbs.OpSend, Inline: []byte("hi")})
	c.client.receive()
}

// deliver carries out a request that uses up a receive, and returns its MSN.
func (c *conversation) deliver(request verbs.SendRequest, into *verbs.MR) int {
	c.server.postRecv(whole(into))
	c.client.do(request)
	c.server.receive()
	c.sends++
	return c.sends
}

func (c *conversation) sendAll(local, remote *verbs.MR) {
	for _, size := range []int{0, 1, 2, 3, 4} { // every length of padding
		c.expect(untagged(3, size, 0, c.deliver(verbs.SendRequest{Op: verbs.OpSend, Inline: make([]byte, size)}, remote)))
	}
	c.expect(untagged(5, 2, 0, c.deliver(verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Solicited, Inline: []byte("hi")}, remote)))

	msn := c.deliver(verbs.SendRequest{Op: verbs.OpSend, Local: whole(local)}, remote)
	c.expect(untagged(3, longHead, 0, msn).and(unfinished), untagged(3, longRest, 0, msn).and(fields{"ddp.mo": number(longHead)}))

	window, err := c.server.pd.NewMW(verbs.MWOptions{})
	rig.Check(c.t, err)
	rig.CloseAtEnd(c.t, window)
	for opcode, flags := range map[int]verbs.Flags{4: 0, 6: verbs.Solicited} {
		key := window.NextKey()
		c.server.do(verbs.SendRequest{Op: verbs.OpBind, Window: window, Key: key, Local: whole(remote), Access: verbs.RemoteRead})
		msn := c.deliver(verbs.SendRequest{Op: verbs.OpSendInvalidate, Flags: flags, Key: key, Inline: []byte("bye")}, remote)
		c.expect(untagged(opcode, 3, 0, msn).and(fields{"rdma.inval_stag": number(key)}))
	}
}

func (c *conversation) readRequest(size int, from verbs.Remote) fields {
	c.fetches++
	return untagged(1, 28, 1, c.fetches).and(fields{
		"rdma.sinkstag": number(sink.Key), "rdma.sinkto": number(sink.Addr), "rdma.rdmardsz": number(size),
		"rdma.srcstag": number(from.Key), "rdma.srcto": number(from.Addr),
	})
}

func (c *conversation) writeAndRead(local *verbs.MR, at verbs.Remote) {
	for _, size := range []int{0, 61, long} {
		pieces := []verbs.Piece{local.Slice(0, size)}
		c.client.do(verbs.SendRequest{Op: verbs.OpWrite, Local: pieces, Remote: at})
		c.expectTagged(0, size, at)
		c.client.do(verbs.SendRequest{Op: verbs.OpRead, Local: pieces, Remote: at})
		c.expect(c.readRequest(size, at))
		c.expectTagged(2, size, sink)
	}
}

func (c *conversation) writeImmediate(remote *verbs.MR) {
	for opcode, flags := range map[int]verbs.Flags{8: 0, 9: verbs.Solicited} {
		request := verbs.SendRequest{Op: verbs.OpWriteImmediate, Flags: flags, Inline: []byte("now"), Remote: remote.Remote(0), Immediate: 7}
		c.expect(tagged(0, 3, request.Remote), untagged(opcode, 8, 0, c.deliver(request, remote)))
	}
}

func (c *conversation) atomics(local *verbs.MR) {
	const all = "18446744073709551615"
	at, old := c.server.region(8).Remote(0), []verbs.Piece{local.Slice(0, 8)}
	for i, step := range []struct {
		request verbs.SendRequest
		shows   fields
	}{
		{verbs.SendRequest{Op: verbs.OpFetchAdd, Add: 41},
			fields{"rdma.atomic.opcode": "FetchAdd", "rdma.atomic.add_data": "41", "rdma.atomic.add_mask": "0"}},
		{verbs.SendRequest{Op: verbs.OpCompareSwap, Compare: 41, Swap: 99},
			fields{"rdma.atomic.opcode": "CmpSwap", "rdma.atomic.compare_data": "41", "rdma.atomic.swap_data": "99", "rdma.atomic.swap_mask": all}},
	} {
		step.request.Local, step.request.Remote = old, at
		c.client.do(step.request)
		c.fetches++
		c.expect(untagged(10, 52, 1, c.fetches).and(step.shows).and(fields{
			"rdma.atomic.request_identifier": number(c.fetches), "rdma.atomic.compare_mask": all,
			"rdma.atomic.remote_stag": number(at.Key), "rdma.atomic.remote_tagged_offset": number(at.Addr),
		}), untagged(11, 12, 3, i+1).and(fields{
			"rdma.atomic.original_request_identifier": number(c.fetches), "rdma.atomic.original_remote_data_value": number(41 * i),
		}))
	}
}

func (c *conversation) terminate(local, remote *verbs.MR) {
	at := remote.Remote(1)
	if got := c.client.try(verbs.SendRequest{Op: verbs.OpRead, Local: whole(local), Remote: at}); got.Status != verbs.StatusRemoteAccess {
		c.t.Errorf("a read out of bounds completed with %q", got.Status)
	}
	c.expect(c.readRequest(long, at), untagged(7, 52, 2, 1).and(fields{
		"rdma.term_layer": "RDMA", "rdma.term_etype_rdma": "Remote Protection Error", "rdma.term_errcode_rdma": "bounds violation",
		"rdma.term_hdrct_m": "1", "rdma.hdrct_d": "1", "rdma.hdrct_r": "1", "rdma.term_ddp_seg_len": "00:2e",
	}))
}

func TestTsharkReadsEveryOperation(t *testing.T) {
	needTshark(t)
	for _, revision := range []int{1, 2} {
		t.Run(fmt.Sprint("revision-", revision), func(t *testing.T) {
			c := newConversation(t, revision)
			local, remote := c.client.region(long), c.server.region(long)
			rig.Check(t, c.start(func(request *verbs.ConnRequest) error {
				return request.Accept(c.server.ctx, c.server.qp, verbs.ConnOptions{PrivateData: []byte("welcome")})
			}))
			c.expect(connectRequest(revision), startup("rep", revision, "\x80\x20\x80\x20", "welcome").and(fields{"mpa.crc_flag": "1"}))
			if revision == 2 {
				c.greet(local)
			}
			c.sendAll(local, remote)
			c.writeAndRead(local, remote.Remote(0))
			c.writeImmediate(remote)
			c.atomics(local)
			c.terminate(local, remote)
			expectFrames(t, c.relay.recording(t), c.want)
		})
	}
}

func TestTsharkReadsRejection(t *testing.T) {
	needTshark(t)
	for _, revision := range []int{1, 2} {
		t.Run(fmt.Sprint("revision-", revision), func(t *testing.T) {
			c := newConversation(t, revision)
			err := c.start(func(request *verbs.ConnRequest) error { return request.Reject([]byte("full")) })
			if rejection, ok := errors.AsType[*verbs.RejectError](err); !ok || string(rejection.PrivateData) != "full" {
				t.Fatalf("Connect returned %v, want a rejection", err)
			}
			const peerToPeerByWrite = "\x80\x00\x80\x00" // the request's mode, and no reads
			c.expect(connectRequest(revision), startup("rep", revision, peerToPeerByWrite, "full").and(fields{"mpa.rej_flag": "1"}))
			expectFrames(t, c.relay.recording(t), c.want)
		})
	}
}
