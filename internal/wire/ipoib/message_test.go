package ipoib

import (
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/inet"
)

var (
	ip       = netip.MustParseAddr
	ours     = LinkAddr{0x123456, ip("fe80::1").As16()}
	theirs   = LinkAddr{0x48, ip("fe80::2").As16()}
	twoQueue = Traits{MTU: 2044, Queues: 2, QPNs: [MaxQueues]uint32{0x123456, 0x123457}}
)

const (
	oursHex, theirsHex = "00123456 fe800000000000000000000000000001", "00000048 fe800000000000000000000000000002"
	one, two           = "20010db8000000000000000000000001", "20010db8000000000000000000000002"
	noLink             = "00000000 00000000000000000000000000000000"
)

// vectors are worked out from RFC 4391, sections 6 and 9.
var vectors = []struct {
	Message
	frame string
}{
	{Message{Kind: Question, Sender: ip("192.0.2.1"), Target: ip("192.0.2.2"), From: ours},
		"08060000 0020 0800 14 04 0001" + oursHex + "c0000201" + noLink + "c0000202"},
	{Message{Kind: Answer, Sender: ip("192.0.2.1"), Target: ip("192.0.2.2"), From: ours, To: theirs, Traits: twoQueue},
		"08060000 0020 0800 14 04 0002" + oursHex + "c0000201" + theirsHex + "c0000202 44525452 01 02 07fc 00123456 00123457"},
	{Message{Kind: Announcement, Sender: ip("192.0.2.1"), From: ours},
		"08060000 0020 0800 14 04 0001" + oursHex + "c0000201" + noLink + "c0000201"},
	{Message{Kind: Question, Sender: ip("2001:db8::1"), Target: ip("2001:db8::2"), From: ours},
		"86dd0000 60000000 0030 3a ff" + one + "ff0200000000000000000001ff000002 8700 eb2b 00000000" + two + "0103 0000" + oursHex},
	{Message{Kind: Answer, Sender: ip("2001:db8::1"), Target: ip("2001:db8::2"), From: ours, To: theirs, Traits: twoQueue},
		"86dd0000 60000000 0030 3a ff" + one + two + "8800 5978 60000000" + one + "0203 0000" + oursHex + "44525452 01 02 07fc 00123456 00123457"},
	{Message{Kind: Announcement, Sender: ip("2001:db8::1"), From: ours, Weak: true},
		"86dd0000 60000000 0030 3a ff" + one + "ff020000000000000000000000000001 8800 e82f 00000000" + one + "0203 0000" + oursHex},
	{Message{Kind: Question, Sender: ip("::"), Target: ip("2001:db8::2")},
		"86dd0000 60000000 0018 3a ff 00000000000000000000000000000000 ff0200000000000000000001ff000002 8700 4ceb 00000000" + two},
	{Message{Kind: Announcement, Sender: ip("2001:db8::1"), From: ours, Router: true},
		"86dd0000 60000000 0030 3a ff" + one + "ff020000000000000000000000000001 8800 482f a0000000" + one + "0203 0000" + oursHex},
}

func parse(frame []byte) (m Message, _ error) {
	kind, body, err := Open(frame)
	var p inet.Packet
	switch {
	case err != nil:
	case kind == ARP:
		err = m.ParseARP(body)
	case p.Parse(body) != nil || !IsDiscovery(&p):
		err = ErrMalformed
	default:
		err = m.ParseDiscovery(&p, body)
	}
	return m, err
}

func TestVectors(t *testing.T) {
	for _, v := range vectors {
		frame := v.Append(nil)
		if got, want := hex.EncodeToString(frame), strings.ReplaceAll(v.frame, " ", ""); got != want {
			t.Errorf("got\n%s, want\n%s", got, want)
		}
		v.To = LinkAddr{}
		if m, err := parse(frame); m != v.Message || err != nil {
			t.Errorf("%x is read as %+v, %v", frame, m, err)
		}
	}
	if text := theirs.String(); text != "00:00:00:48:fe:80:00:00:00:00:00:00:00:00:00:00:00:00:00:02" {
		t.Errorf("an address is printed as %s", text)
	}
}

func TestLongestMessage(t *testing.T) {
	m := vectors[4].Message
	if m.Traits.Queues = MaxQueues; len(m.Append(nil)) != MaxMessage || MaxMessage > 256 {
		t.Errorf("it has %d bytes, and MaxMessage is %d", len(m.Append(nil)), MaxMessage)
	}
}

func TestChangedFrames(t *testing.T) {
	const arp, solicitation, advertisement, probe = 1, 3, 4, 6
	const icmp, traits = HeaderSize + inet.Header6, HeaderSize + arpSize
	for name, c := range map[string]struct {
		vector, at int
		bytes      string
		want       error
	}{
		"reserved bytes":       {arp, 2, "\xff\xff", nil},
		"connected mode":       {arp, HeaderSize + arpSenderLink, "\x80", nil},
		"later traits":         {arp, traits + 4, "\x02\xff", nil},
		"padding":              {arp, traits, "\x00", nil},
		"unknown option":       {solicitation, icmp + discoverySize, "\x63", nil},
		"RARP":                 {arp, 0, "\x80\x35", ErrForeign},
		"Ethernet":             {arp, HeaderSize, "\x00\x01", ErrForeign},
		"inverse ARP":          {arp, HeaderSize + arpOperation, "\x00\x08", ErrForeign},
		"Ethernet's option":    {solicitation, icmp + discoverySize + 1, "\x01", ErrForeign},
		"the QPN of groups":    {arp, HeaderSize + arpSenderLink, "\x00\xff\xff\xff", ErrMalformed},
		"a group answers":      {arp, HeaderSize + arpSender, "\xe0", ErrMalformed},
		"nobody answers":       {arp, HeaderSize + arpSender, "\x00\x00\x00\x00", ErrMalformed},
		"no queues":            {arp, traits + 5, "\x00", ErrMalformed},
		"missing queues":       {arp, traits + 5, "\x03", ErrMalformed},
		"a tiny MTU":           {arp, traits + 6, "\x00\x10", ErrMalformed},
		"a wide QPN":           {arp, traits + 8, "\x01", ErrMalformed},
		"routed":               {solicitation, HeaderSize + 7, "\xfe", ErrMalformed},
		"a code":               {solicitation, icmp + discoveryCode, "\x01", ErrMalformed},
		"a group is sought":    {solicitation, icmp + discoverySubject, "\xff", ErrMalformed},
		"an empty option":      {solicitation, icmp + discoverySize + 1, "\x00", ErrMalformed},
		"a long option":        {solicitation, icmp + discoverySize + 1, "\x04", ErrMalformed},
		"an answer to a group": {advertisement, HeaderSize + 24, "\xff", ErrMalformed},
		"a probe to one host":  {probe, HeaderSize + 24, "\x20", ErrMalformed},
	} {
		frame := vectors[c.vector].Append(nil)
		copy(frame[c.at:], c.bytes)
		if m, err := parse(resealed(frame)); !errors.Is(err, c.want) {
			t.Errorf("%s: %+v, %v; want %v", name, m, err, c.want)
		}
	}
}

func TestGIDOfNoInterface(t *testing.T) {
	for _, gid := range []string{"::", "ff12:401b:ffff::ffff:ffff", "0.0.0.0", "239.192.255.255", "255.255.255.255"} {
		for _, v := range vectors {
			if v.From.GID = ip(gid).As16(); v.From.QPN == 0 {
				continue
			}
			if m, err := parse(v.Append(nil)); !errors.Is(err, ErrMalformed) {
				t.Errorf("%s: %+v, %v", gid, m, err)
			}
		}
	}
}

// resealed returns a copy of a frame in which a checksum of neighbour discovery is right.
func resealed(frame []byte) []byte {
	frame = slices.Clone(frame)
	if p := new(inet.Packet); len(frame) > HeaderSize && p.Parse(frame[HeaderSize:]) == nil && len(p.Payload()) >= discoverySize {
		field := p.Payload()[discoveryChecksum:]
		be.PutUint16(field, 0)
		be.PutUint16(field, p.Checksum())
	}
	return frame
}

func FuzzMessage(f *testing.F) {
	for _, v := range vectors {
		f.Add(v.Append(nil))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if m, err := parse(resealed(frame)); err == nil {
			if again, err := parse(m.Append(nil)); again != m || err != nil {
				t.Fatalf("%+v comes back as %+v, %v", m, again, err)
			}
		}
	})
}
