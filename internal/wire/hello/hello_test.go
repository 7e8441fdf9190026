package hello

import (
	"bytes"
	"encoding/hex"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

type message interface{ Append([]byte) []byte }

type parser func([]byte) (message, error)

func parserOf[M message](parse func([]byte) (M, error)) parser {
	return func(b []byte) (message, error) { return parse(b) }
}

func bare(kind Kind) parser { return func(b []byte) (message, error) { return kind, kind.Check(b) } }

var (
	terms  = Terms{Incarnation: 0x01020304, Messages: 256, Bytes: 1 << 20, Offload: true, Ticket: 0x1112131415161718}
	nonce  = Nonce(bytes.Repeat([]byte{0xaa}, 32))
	ticket = Ticket(bytes.Repeat([]byte{0xbb}, 16))
	mark   = Landmark{0x0102030405060708, 0x090a0b0c}
	v4     = netip.MustParseAddrPort("127.0.0.1:7471")
	v6     = netip.MustParseAddrPort("[::1]:258")
)

const (
	termsHex  = "01020304 00000100 00100000 01 1112131415161718"
	nonceHex  = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	ticketHex = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	markHex   = "0102030405060708 090a0b0c"
	noMarkHex = "0000000000000000 00000000"
	v4Hex     = "00000000000000000000ffff7f000001 1d2f"
	v6Hex     = "00000000000000000000000000000001 0102"
)

// pinned is version 1 on the wire. Changing a line of it takes a new version.
var pinned = []struct {
	message message
	parse   parser
	hex     string
}{
	{Hello{Versions{1, 3}, 2, true, nonce}, parserOf(ParseHello), "44525452 01 01 03 02 01" + nonceHex},
	{Refusal{Versions{2, 3}, WrongSecret, 1}, parserOf(ParseRefusal), "44525452 02 02 03 06 01"},
	{Challenge{1, nonce}, parserOf(ParseChallenge), "44525452 03 01" + nonceHex},
	{Proof{[]string{"shm", "iw"}, "ib"}, parserOf(ParseProof), "44525452 04 02 03 73686d 02 6977 02 6962"},
	{
		Offer{terms, true, v6, v4, []Route{{"shm", "", "", false, true, false, true, v4, ticket, Landmark{}}, {"iw", "ib", "no", true, false, true, false, v6, ticket, mark}}},
		parserOf(ParseOffer),
		"44525452 05" + termsHex + "01" + v6Hex + v4Hex + "02" +
			"03 73686d 00 00 0a" + v4Hex + ticketHex + noMarkHex + "02 6977 02 6962 02 6e6f 05" + v6Hex + ticketHex + markHex,
	},
	{Choice{terms, 2, "iw", true, []Skip{{"shm", "far"}}, mark}, parserOf(ParseChoice), "44525452 06" + termsHex + "02 02 6977 01 01 03 73686d 03 666172" + markHex},
	{Choice{terms, NoRoute, "", false, nil, Landmark{}}, parserOf(ParseChoice), "44525452 06" + termsHex + "ff 00 00 00" + noMarkHex},
	{Join{ticket}, parserOf(ParseJoin), "44525452 07" + ticketHex},
	{KindWelcome, bare(KindWelcome), "44525452 08"},
	{KindKnock, bare(KindKnock), "44525452 09"},
}

func TestPinnedBytes(t *testing.T) {
	for _, p := range pinned {
		wire := p.message.Append(nil)
		if got, want := hex.EncodeToString(wire), strings.ReplaceAll(p.hex, " ", ""); got != want {
			t.Errorf("%+v is\n%s, want\n%s", p.message, got, want)
		}
		for _, extension := range []string{"", "a later field"} {
			if got, err := p.parse(append(wire, extension...)); err != nil || !reflect.DeepEqual(got, p.message) {
				t.Errorf("with %q after it, %+v is parsed as %+v, %v", extension, p.message, got, err)
			}
		}
		for n := range wire {
			if _, err := p.parse(wire[:n]); err == nil {
				t.Errorf("%d bytes of %+v are accepted", n, p.message)
			}
		}
	}
	causes := []Cause{Malformed, UnknownVersion, OtherService, SecretNeeded, SecretUnexpected, WrongSecret, NotInvited, Unavailable, AtLimit, Full}
	if !slices.Equal(causes, []Cause{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}) {
		t.Errorf("the causes are %v", causes)
	}
}

func TestMalformed(t *testing.T) {
	if _, err := ParseHello([]byte("GET / HTTP/1.1")); !errors.Is(err, ErrForeign) {
		t.Errorf("text gives %v", err)
	}
	longName := slices.Concat(Choice{}.Append(nil)[:29], []byte{1, MaxName + 1}, make([]byte, 100))
	for name, c := range map[string]struct {
		parse parser
		wire  []byte
	}{
		"another kind":    {parserOf(ParseJoin), Hello{}.Append(nil)},
		"no routes":       {parserOf(ParseOffer), Offer{}.Append(nil)},
		"too many routes": {parserOf(ParseOffer), Offer{Routes: make([]Route, MaxRoutes+1)}.Append(nil)},
		"too many skips":  {parserOf(ParseChoice), Choice{Skipped: make([]Skip, MaxSkips+1)}.Append(nil)},
		"too many wishes": {parserOf(ParseProof), Proof{Wanted: make([]string, MaxRoutes+1)}.Append(nil)},
		"a long name":     {parserOf(ParseChoice), longName},
	} {
		if _, err := c.parse(c.wire); err == nil {
			t.Errorf("a message with %s is accepted", name)
		}
	}
}

func TestLongestMessagesFit(t *testing.T) {
	const mac = 32
	long := strings.Repeat("x", 1000)
	for _, m := range []message{
		Offer{Routes: slices.Repeat([]Route{{Transport: long, Wire: long, Obstacle: long}}, MaxRoutes)},
		Choice{Transport: long, Skipped: slices.Repeat([]Skip{{long, long}}, MaxSkips)},
	} {
		if size := len(m.Append(nil)) + mac; size > MaxSize {
			t.Errorf("%T takes %d bytes", m, size)
		}
	}
}

func TestPeersTextIsPrintable(t *testing.T) {
	wire := Choice{Skipped: []Skip{{"shm", "1234567"}}}.Append(nil)
	wire = bytes.Replace(wire, []byte("1234567"), []byte("\x1b[é\n\xffx"), 1)
	if c, err := ParseChoice(wire); err != nil || c.Skipped[0].Reason != "?[é??x" {
		t.Errorf("got %q, %v", c.Skipped, err)
	}
	if got := Printable("aéé", 4); got != "aé" {
		t.Errorf("cut to %q", got)
	}
}

func TestLongReasonLosesItsMiddle(t *testing.T) {
	fits := strings.Repeat("x", MaxReason)
	for reason, want := range map[string]string{
		fits: fits,
		"cause " + strings.Repeat("é", 200) + " cure": "cause " + strings.Repeat("é", 45) + " ... " + strings.Repeat("é", 47) + " cure",
	} {
		if c, err := ParseChoice(Choice{Skipped: []Skip{{"shm", reason}}}.Append(nil)); err != nil || c.Skipped[0].Reason != want {
			t.Errorf("got %q, %v", c.Skipped, err)
		}
	}
}

func TestCommonVersion(t *testing.T) {
	for other, want := range map[Versions]uint8{{1, 1}: 0, {1, 2}: 2, {3, 3}: 3, {1, 9}: 4, {5, 9}: 0, {4, 2}: 0} {
		if got, ok := (Versions{2, 4}).Common(other); ok != (want != 0) || ok && got != want {
			t.Errorf("with %v: %d, %t", other, got, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, p := range pinned {
		f.Add(p.message.Append(nil))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		versions, _ := ParseVersions(b)
		for _, p := range pinned {
			m, err := p.parse(b)
			if err != nil {
				continue
			}
			if again, err := p.parse(m.Append(nil)); err != nil || !reflect.DeepEqual(again, m) {
				t.Fatalf("%+v comes back as %+v, %v", m, again, err)
			}
			var texts string
			switch m := m.(type) {
			case Hello:
				if m.Versions != versions {
					t.Fatalf("the versions are %v and %v", m.Versions, versions)
				}
			case Offer:
				for _, route := range m.Routes {
					texts += route.Transport + route.Obstacle
				}
			case Choice:
				for _, skip := range m.Skipped {
					texts += skip.Transport + skip.Reason
				}
			}
			if !utf8.ValidString(texts) || strings.ContainsFunc(texts, unicode.IsControl) {
				t.Fatalf("%q doesn't print", texts)
			}
		}
	})
}
