package cm_test

import (
	"bytes"
	"net/netip"
	"os"
	"reflect"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// captured returns the management datagrams in a capture.
func captured(t testing.TB, name string) (mads [][]byte) {
	t.Helper()
	pcap, err := os.ReadFile("../testdata/rxe-" + name + ".pcap")
	if err != nil {
		t.Fatal(err)
	}
	datagrams, err := capture.Datagrams(pcap)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range datagrams {
		var p ib.Packet
		if p.Parse(d.Payload[:len(d.Payload)-ib.CRCSize]) == nil && p.DestQP == cm.QP && p.SourceQP == cm.QP && p.QKey == cm.QKey {
			mads = append(mads, p.Payload)
		}
	}
	return mads
}

var (
	client4, server4 = netip.MustParseAddr("192.0.2.3"), netip.MustParseAddr("192.0.2.2")
	client6, server6 = netip.MustParseAddr("2001:db8::3"), netip.MustParseAddr("2001:db8::2")
)

func ipHeader(from netip.Addr, port uint16, to netip.Addr) []byte {
	b := make([]byte, cm.IPHeaderSize)
	(&cm.IPHeader{Source: netip.AddrPortFrom(from, port), Dest: to}).Put(b)
	return b
}

func linuxREQ(id, qp, psn, flow uint32, from netip.Addr, port uint16, to netip.Addr) cm.Message {
	return cm.Message{
		Kind: cm.REQ, LocalID: id, Service: cm.ConnectedPorts.At(7174), PKey: ib.DefaultPKey, QP: qp, PSN: psn,
		GUID: 0xfffe000003, ResponderResources: 1, InitiatorDepth: 1, RNRRetries: 7,
		RemoteTimeout: 20, LocalTimeout: 20, Retries: 7, CMRetries: 15, Private: ipHeader(from, port, to),
		Path: cm.Path{Local: from, Remote: to, MTU: cm.MTUFor(1024), FlowLabel: flow, HopLimit: 64, AckTimeout: 17},
	}
}

func linuxConnection(req cm.Message, server, qp, psn uint32) []cm.Message {
	return []cm.Message{
		req,
		{
			Kind: cm.REP, LocalID: server, RemoteID: req.LocalID, QP: qp, PSN: psn, GUID: 0xfffe000002,
			ResponderResources: 1, InitiatorDepth: 1, RNRRetries: 7, Delay: 15,
		},
		{Kind: cm.RTU, LocalID: req.LocalID, RemoteID: server},
		{Kind: cm.DREQ, LocalID: req.LocalID, RemoteID: server, QP: qp},
		{Kind: cm.DREP, LocalID: server, RemoteID: req.LocalID},
	}
}

func TestLinuxMessages(t *testing.T) {
	udaddy := cm.DatagramPorts.At(7174)
	for name, c := range map[string]struct {
		transaction uint64
		messages    []cm.Message
	}{
		"rping":      {0x239fbbde4, linuxConnection(linuxREQ(0xe4bdfb39, 0x11, 0x8a4c24, 0x6eacd, client4, 0xbc59, server4), 0xb9387f09, 0x11, 0xb0f21a)},
		"rping-ipv6": {0x239fbbde5, linuxConnection(linuxREQ(0xe5bdfb39, 0x17, 0xc239a4, 0x3dd05, client6, 0xa321, server6), 0xbb387f09, 0x26, 0x9cd104)},
		"cm-reject": {0x239fbbde6, []cm.Message{
			linuxREQ(0xe6bdfb39, 0x18, 0x0674c8, 0x52855, client4, 0xadd1, server4),
			{Kind: cm.REJ, RemoteID: 0xe6bdfb39, Subject: cm.AboutREQ, Reason: cm.UnknownService},
		}},
		"udaddy-sidr": {0x239fbbde7, []cm.Message{
			{Kind: cm.SIDRREQ, LocalID: 0xe7bdfb39, PKey: ib.DefaultPKey, Service: udaddy, Private: ipHeader(client4, 0xd79d, server4)},
			{Kind: cm.SIDRREP, LocalID: 0xe7bdfb39, Status: cm.Resolved, QP: 0x27, QKey: 0x01234567, Service: udaddy},
		}},
	} {
		mads := captured(t, name)
		if len(mads) != len(c.messages) {
			t.Fatalf("%s has %d messages, want %d", name, len(mads), len(c.messages))
		}
		for i, want := range c.messages {
			if want.Transaction = c.transaction; !bytes.Equal(encode(&want), mads[i]) {
				t.Errorf("%s, %v:\n got %x\nwant %x", name, want.Kind, encode(&want), mads[i])
			}
			var got cm.Message
			if err := got.Parse(mads[i]); err != nil || !reflect.DeepEqual(got, padded(want)) {
				t.Errorf("%s:\n got %+v, %v\nwant %+v", name, got, err, want)
			}
			if cm.Mark(got.GUID).Valid() || cm.Mark(got.Transaction).Valid() {
				t.Errorf("%s: Linux passes for Darter", name)
			}
			if got.Kind != cm.REQ {
				continue
			}
			var h cm.IPHeader
			if err := h.Parse(got.Private); err != nil || h.Source.Addr() != got.Path.Local || h.Dest != got.Path.Remote {
				t.Errorf("%s has the IP header %+v, %v", name, h, err)
			}
		}
	}
}
