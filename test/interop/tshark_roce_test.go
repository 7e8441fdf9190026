//go:build interop

package interop

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// tshark 4.0 reads some of Darter's packets only in part: of a congestion notification and of
// Darter's own two opcodes the base header, and of MRA and SIDR the management header. It checks
// no invariant CRC, which rxe does.

const (
	exchangeMTU = 256
	// threePackets is the size of a message with a first, a middle and a padded last packet.
	threePackets = 2*exchangeMTU + 5
	service      = 7174
)

// A side is one end of an exchange, and the packets that are due from it.
type side struct {
	*endpoint
	addr   netip.AddrPort
	memory *verbs.MR
	want   []fields
}

func (s *side) renew(service verbs.QPType) {
	s.endpoint = endpointOn(s.t, s.device, service)
	s.memory = s.region(4 * exchangeMTU)
}

func (s *side) expect(packets ...fields) { s.want = append(s.want, packets...) }

// An exchange is two devices and a recording of their traffic.
type exchange struct {
	*sniffer
	client, server *side
	listener       *verbs.Listener
	psn, msn       uint32 // of the client's next request, and of its last message
}

func TestTsharkReadsRoCE(t *testing.T) {
	needTshark(t)
	for name, hosts := range map[string][2]string{"ipv4": {"127.0.0.2", "127.0.0.3"}, "ipv6": {"fd00::2", "fd00::3"}} {
		t.Run(name, func(t *testing.T) {
			rig.InOwnNetwork(t, func() {
				x := newExchange(t, hosts[0], hosts[1])
				x.reject()
				x.connect(true)
				x.transfers()
				x.fetches()
				x.patterns()
				x.setbacks()
				x.disconnect()
				x.refusals()
				x.datagrams()
				x.check()
			})
		})
	}
}

func newExchange(t *testing.T, client, server string) *exchange {
	x := &exchange{sniffer: newSniffer(t)}
	rig.IP(t, "address add fd00::2 dev lo nodad\naddress add fd00::3 dev lo nodad")
	newSide := func(host string) *side {
		e := newRoCE(t, host, verbs.Reliable, roce.Options{MTU: exchangeMTU, AckTimeout: time.Minute, FixedTimeout: true})
		return &side{endpoint: e, addr: netip.AddrPortFrom(netip.MustParseAddr(host), ib.Port)}
	}
	x.client, x.server = newSide(client), newSide(server)
	x.listener = x.server.listen(x.address())
	return x
}

func (x *exchange) address() string {
	return net.JoinHostPort(x.server.addr.Addr().String(), number(service))
}

func (x *exchange) check() {
	all := x.dissect()
	for _, s := range []*side{x.client, x.server} {
		x.expect(all, s.addr, s.want, func(p packet) bool {
			return p.DestQP == cm.QP || p.Opcode == ib.Acknowledge && (p.Syndrome.Kind() == ib.ACK || p.Syndrome == ib.SequenceError)
		})
	}
	for o := range 256 {
		if opcode := ib.Opcode(o); opcode.Known() && !slices.ContainsFunc(x.packets, func(p packet) bool { return p.Opcode == opcode && p.From.Port() == ib.Port }) {
			x.t.Errorf("the capture has no %v", opcode)
		}
	}
}

// carrying describes a packet by its opcode, the bytes of its headers beyond the base one, and its payload.
func carrying(opcode, headers, payload int) fields {
	pad := -payload & 3
	return fields{"bth.opcode": number(opcode), "bth.padcnt": number(pad), "udp.length": number(8 + 12 + headers + payload + pad + 4)}
}

func management(attribute int, more fields) fields {
	return carrying(0x64, 8, 256).and(more).and(fields{
		"bth.destqp": "1", "deth.srcqp": "1", "deth.q_key": number(uint32(0x80010000)), "mad.baseversion": "1", "mad.mgmtclass": "7",
		"mad.classversion": "2", "mad.method": "3", "mad.status": "0", "mad.attributeid": number(attribute),
	})
}

// padded is private data in a field of n bytes.
func padded(text string, n int) string {
	return octets(append([]byte(text), make([]byte, n-len(text))...))
}

// message waits for a message of the manager's, and returns it as Darter's codec reads it.
func (x *exchange) message(kind cm.Kind, is func(*cm.Message) bool) (m cm.Message) {
	parse := func(p packet) bool {
		return p.DestQP == cm.QP && m.Parse(p.Packet.Payload) == nil && m.Kind == kind && is(&m)
	}
	parse(x.await(kind.String(), parse))
	return m
}

// dial has a new client ask for a connection, and returns its REQ.
func (x *exchange) dial() (req cm.Message, outcome chan error) {
	x.client.renew(verbs.Reliable)
	x.server.renew(verbs.Reliable)
	client, outcome := x.client.endpoint, make(chan error, 1)
	go func() {
		_, err := client.qp.Connect(client.ctx, x.address(), verbs.ConnOptions{PrivateData: []byte("hello")})
		outcome <- err
	}()
	req = x.message(cm.REQ, func(m *cm.Message) bool { return m.QP == client.qp.Number() })
	from, to := x.client.addr.Addr().String(), x.server.addr.Addr().String()
	addresses := fields{"cm.req.ip_cm.ipv": "6", "cm.req.ip_cm.sip6": from, "cm.req.ip_cm.dip6": to, "cm.req.prim_localgid": from, "cm.req.prim_remotegid": to}
	if x.client.addr.Addr().Is4() {
		addresses = fields{"cm.req.ip_cm.ipv": "4", "cm.req.ip_cm.sip4": from, "cm.req.ip_cm.dip4": to, "cm.req.prim_localgid_ipv4": from, "cm.req.prim_remotegid_ipv4": to}
	}
	x.client.expect(management(0x10, addresses.and(fields{
		"cm.req": number(req.LocalID), "cm.req.localqpn": number(client.qp.Number()), "cm.req.startpsn": number(req.PSN),
		"cm.req.serviceid.protocol": "6", "cm.req.serviceid.dport": number(service), "cm.req.transpsvctype": "0", "cm.req.pppmtu": "1",
		"cm.req.responderres": "32", "cm.req.initdepth": "32", "cm.req.retrcount": "7", "cm.req.rnrretrcount": "7",
		"cm.req.pkey": "65535", "cm.req.ip_cm.private": padded("hello", 56),
	})))
	return req, outcome
}

func (x *exchange) reject() {
	req, outcome := x.dial()
	rig.Check(x.t, x.server.request(x.listener).Reject([]byte("full")))
	if _, ok := errors.AsType[*verbs.RejectError](<-outcome); !ok {
		x.t.Fatal("the client wasn't rejected")
	}
	x.server.expect(management(0x12, fields{
		"cm.rej.remotecommid": number(req.LocalID), "cm.rej.msgrej": "0", "cm.rej.reason": "28", "cm.rej.private": padded("full", 148),
	}))
}

// connect makes a new connection. A listener that is slow has to ask for time.
func (x *exchange) connect(slow bool) {
	req, outcome := x.dial()
	if slow {
		x.message(cm.MRA, func(m *cm.Message) bool { return m.RemoteID == req.LocalID })
		x.server.expect(management(0x11, nil))
	}
	rig.Check(x.t, x.server.request(x.listener).Accept(x.server.ctx, x.server.qp, verbs.ConnOptions{PrivateData: []byte("welcome")}), <-outcome)
	rep := x.message(cm.REP, func(m *cm.Message) bool { return m.RemoteID == req.LocalID })
	x.server.expect(management(0x13, fields{
		"cm.rep": number(rep.LocalID), "cm.rep.remotecommid": number(req.LocalID), "cm.rep.localqpn": number(x.server.qp.Number()),
		"cm.rep.startpsn": number(rep.PSN), "cm.rep.respres": "32", "cm.rep.initdepth": "32", "cm.rep.private": padded("welcome", 196),
	}))
	x.client.expect(management(0x14, fields{"cm.rtu.localcommid": number(req.LocalID), "cm.rtu.remotecommid": number(rep.LocalID)}))
	x.psn, x.msn = rep.PSN, 0
}

func (x *exchange) disconnect() {
	rep := x.message(cm.REP, func(m *cm.Message) bool { return m.QP == x.server.qp.Number() })
	rig.Check(x.t, x.client.qp.Disconnect(x.client.ctx))
	client, server := number(rep.RemoteID), number(rep.LocalID)
	x.client.expect(management(0x15, fields{"cm.dreq.localcommid": client, "cm.dreq.remotecommid": server, "cm.req.remoteqpneecn": number(rep.QP)}))
	x.server.expect(management(0x16, fields{"cm.drsp.localcommid": server, "cm.drsp.remotecommid": client}))
}

func sequence(to *side, psn uint32) fields {
	return fields{"bth.destqp": number(to.qp.Number()), "bth.psn": number(psn & ib.NumberMask)}
}

// request expects the packets of a message.
func (x *exchange) request(packets ...fields) {
	for _, p := range packets {
		x.client.expect(p.and(sequence(x.server, x.psn)))
		x.psn++
	}
	x.msn++
}

// respond expects a packet that answers the client's last.
func (x *exchange) respond(p fields) { x.server.expect(p.and(sequence(x.client, x.psn-1))) }

func (x *exchange) ack() fields {
	return fields{"aeth.syndrome.opcode": "0", "aeth.msn": number(x.msn)}
}

// acknowledged carries out a send or a write, which must take these packets.
func (x *exchange) acknowledged(r verbs.SendRequest, packets ...fields) {
	received := r.Op != verbs.OpWrite
	if received {
		x.server.postRecv(whole(x.server.memory))
	}
	if x.client.do(r); received {
		x.server.receive()
	}
	x.request(packets...)
	x.respond(carrying(0x11, 4, 0).and(x.ack()))
	x.collect()
}

func target(at verbs.Remote) fields {
	return fields{"reth.va": number(at.Addr), "reth.r_key": number(at.Key)}
}

func span(at verbs.Remote, size int) fields {
	return target(at).and(fields{"reth.dmalen": number(size)})
}

func word(n uint32) string { return octets(binary.BigEndian.AppendUint32(nil, n)) }

func (x *exchange) piece(size int) []verbs.Piece {
	return []verbs.Piece{x.client.memory.Slice(0, size)}
}

func (x *exchange) transfers() {
	at := x.server.memory.Remote(3)
	for size := range 5 { // every length of padding
		x.acknowledged(verbs.SendRequest{Op: verbs.OpSend, Local: x.piece(size)}, carrying(0x04, 0, size).and(fields{"bth.se": "0", "bth.a": "1"}))
	}
	for _, kind := range []struct {
		op                verbs.Op
		first, last, only int
	}{
		{verbs.OpSend, 0x00, 0x02, 0x04}, {verbs.OpSendImmediate, 0x00, 0x03, 0x05}, {verbs.OpSendInvalidate, 0x00, 0x16, 0x17},
		{verbs.OpWrite, 0x06, 0x08, 0x0a}, {verbs.OpWriteImmediate, 0x06, 0x09, 0x0b},
	} {
		for _, size := range []int{exchangeMTU, threePackets} {
			r := verbs.SendRequest{Op: kind.op, Flags: verbs.Solicited, Local: x.piece(size), Remote: at, Immediate: 0xa1b2c3d4}
			head, headSize, tail, tailSize := fields{}, 0, fields{"bth.se": "1"}, 0
			if kind.op >= verbs.OpWrite {
				head, headSize = span(at, size), 16
			}
			switch kind.op {
			case verbs.OpSendImmediate, verbs.OpWriteImmediate:
				tail["immdt"], tailSize = word(r.Immediate), 4
			case verbs.OpSendInvalidate:
				r.Key = x.server.bind(x.server.memory)
				tail["ieth"], tailSize = word(r.Key), 4
			case verbs.OpWrite:
				tail["bth.se"] = "0"
			default:
			}
			if size == exchangeMTU {
				x.acknowledged(r, carrying(kind.only, headSize+tailSize, size).and(head).and(tail))
			} else {
				x.acknowledged(r, carrying(kind.first, headSize, exchangeMTU).and(head), carrying(kind.first+1, 0, exchangeMTU),
					carrying(kind.last, tailSize, size%exchangeMTU).and(tail))
			}
		}
	}
}

// fetched carries out a read or an atomic. Each packet of the response takes a PSN.
func (x *exchange) fetched(r verbs.SendRequest, request fields, response ...fields) {
	x.client.do(r)
	x.request(request)
	for i, p := range response {
		if i > 0 {
			x.psn++
		}
		if i == 0 || i == len(response)-1 {
			p = p.and(x.ack())
		}
		x.respond(p)
	}
}

func (x *exchange) fetches() {
	at := x.server.region(threePackets).Remote(0)
	x.fetched(verbs.SendRequest{Op: verbs.OpRead, Local: x.piece(61), Remote: at}, carrying(0x0c, 16, 0).and(span(at, 61)), carrying(0x10, 4, 61))
	x.fetched(verbs.SendRequest{Op: verbs.OpRead, Local: x.piece(threePackets), Remote: at}, carrying(0x0c, 16, 0).and(span(at, threePackets)),
		carrying(0x0d, 4, exchangeMTU), carrying(0x0e, 0, exchangeMTU), carrying(0x0f, 4, threePackets%exchangeMTU))
	x.fetched(verbs.SendRequest{Op: verbs.OpFetchAdd, Local: x.piece(8), Remote: at, Add: 41},
		carrying(0x14, 28, 0).and(target(at)).and(fields{"atomiceth.swapdt": "41"}),
		carrying(0x12, 12, 0).and(fields{"atomicacketh.origremdt": "0"}))
	x.fetched(verbs.SendRequest{Op: verbs.OpCompareSwap, Local: x.piece(8), Remote: at, Compare: 41, Swap: 99},
		carrying(0x13, 28, 0).and(target(at)).and(fields{"atomiceth.cmpdt": "41", "atomiceth.swapdt": "99"}),
		carrying(0x12, 12, 0).and(fields{"atomicacketh.origremdt": "41"}))
}

func (x *exchange) patterns() {
	r := verbs.SendRequest{
		Op: verbs.OpWrite, Local: x.piece(32), Remote: x.server.memory.Remote(0),
		RemotePattern: pattern.MustCompile(pattern.Strided{Count: 4, Block: 8, Stride: 24}),
	}
	x.acknowledged(r, fields{"bth.opcode": number(0xc0)})
	r.Op = verbs.OpRead
	x.fetched(r, fields{"bth.opcode": number(0xc1)}, carrying(0x10, 4, 32))
}

func nak(code int) fields {
	return carrying(0x11, 4, 0).and(fields{"aeth.syndrome.opcode": "3", "aeth.syndrome.error_code": number(code)})
}

// forge sends the server an empty write from the client's address, and waits for an answer.
func (x *exchange) forge(psn uint32, class uint8, answer func(packet) bool) {
	socket, err := sys.OpenUDP(netip.AddrPortFrom(x.client.addr.Addr(), 0), 0)
	rig.Check(x.t, err)
	defer socket.Close()
	p := ib.Packet{Opcode: ib.WriteOnly, PKey: ib.DefaultPKey, DestQP: x.server.qp.Number(), PSN: psn}
	b := make([]byte, p.Opcode.Size(0)+ib.CRCSize)
	p.Put(b, 0)
	var route ib.Route
	route.Init(socket.Addr(), x.server.addr)
	route.Seal(b, 0)
	_, err = new(sys.UDPWriter).Write(socket, []sys.Datagram{{Local: x.client.addr.Addr(), Remote: x.server.addr, Bytes: b, Class: class}})
	rig.Check(x.t, err)
	x.await("the answer to a forged packet", answer)
}

// setbacks brings about what a connection survives: congestion, a gap, and a late receive.
func (x *exchange) setbacks() {
	const congested = 3
	x.forge(x.psn-1, congested, func(p packet) bool { return p.Opcode == ib.Congestion })
	x.server.expect(carrying(0x81, 16, 0).and(sequence(x.client, 0)))

	x.forge(x.psn+1, 0, func(p packet) bool { return p.Syndrome == ib.SequenceError })
	x.server.expect(nak(0).and(sequence(x.client, x.psn)))

	x.client.post(verbs.SendRequest{Op: verbs.OpSend})
	x.await("a wait for a receive", func(p packet) bool { return p.Syndrome.Kind() == ib.NotReady })
	x.server.postRecv(nil)
	x.client.succeed()
	x.request(carrying(0x04, 0, 0))
	x.respond(carrying(0x11, 4, 0).and(fields{"aeth.syndrome.opcode": "1", "aeth.syndrome.timer": "10.24 ms"}))
	x.respond(carrying(0x11, 4, 0).and(x.ack()))
}

// refusals brings about the NAKs that end a connection.
func (x *exchange) refusals() {
	refused := func(code int, r verbs.SendRequest, request fields) {
		if c := x.client.try(r); c.Status == verbs.StatusSuccess {
			x.t.Fatalf("a %v wasn't refused", r.Op)
		}
		x.request(request)
		x.respond(nak(code))
	}
	x.connect(false)
	x.server.postRecv(nil)
	refused(1, verbs.SendRequest{Op: verbs.OpSend, Local: x.piece(1)}, carrying(0x04, 0, 1))

	x.connect(false)
	beyond := x.server.memory.Remote(len(x.server.memory.Bytes()))
	refused(2, verbs.SendRequest{Op: verbs.OpWrite, Local: x.piece(1), Remote: beyond}, carrying(0x0a, 16, 1).and(span(beyond, 1)))

	x.connect(false)
	x.server.postRecv([]verbs.Piece{{Addr: beyond.Addr, Len: 1, Key: beyond.Key}}) // of another domain
	refused(3, verbs.SendRequest{Op: verbs.OpSend, Local: x.piece(1)}, carrying(0x04, 0, 1))
}

func (x *exchange) datagrams() {
	x.client.renew(verbs.Datagram)
	x.server.renew(verbs.Datagram)
	rig.Check(x.t, x.listener.Close()) // it has the UDP port of the service's number
	listener, accepted := x.server.listen(x.address()), make(chan error, 1)
	go func() {
		request, err := listener.Next(x.server.ctx)
		if err == nil {
			err = request.Accept(x.server.ctx, x.server.qp, verbs.ConnOptions{})
		}
		accepted <- err
	}()
	found, err := x.client.device.Resolve(x.client.ctx, x.address(), verbs.ConnOptions{})
	rig.Check(x.t, err, <-accepted)
	x.client.expect(management(0x17, nil))
	x.server.expect(management(0x18, nil))

	r := verbs.SendRequest{Local: x.piece(61), Immediate: 7, To: verbs.Destination{AH: x.client.handle(found.Path), QPN: found.QPN, QKey: found.QKey}}
	header := fields{"bth.destqp": number(x.server.qp.Number()), "deth.srcqp": number(x.client.qp.Number()), "deth.q_key": number(serviceKey)}
	for _, r.Op = range []verbs.Op{verbs.OpSend, verbs.OpSendImmediate} {
		x.server.postRecv(whole(x.server.memory))
		x.client.do(r)
		x.server.receive()
	}
	x.client.expect(carrying(0x64, 8, 61).and(header), carrying(0x65, 12, 61).and(header).and(fields{"immdt": word(7)}))
}
