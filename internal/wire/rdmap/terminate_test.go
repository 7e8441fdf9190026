package rdmap

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/ddp"
)

const (
	writeHex = " c140 01020304 0000000000001000 "
	sendHex  = " 4144 01020304 00000000 00000005 00000000 "
	readHex  = " 4141 00000000 00000001 00000002 00000000 01020304 1112131415161718 21222324 31323334 4142434445464748"
)

var (
	writeHeader = ddp.Header{Tagged: true, Last: true, Control: 0x40, STag: 0x01020304, Offset: 0x1000}
	sendHeader  = ddp.Header{Last: true, Control: 0x44, STag: 0x01020304, MSN: 5}
	readHeader  = ddp.Header{Last: true, Control: 0x41, Queue: 1, MSN: 2}
)

var terminations = map[string]Termination{
	"2002 0000":                 {Cause: BadCRC},
	"1101 c000 004e" + writeHex: {Cause: TaggedBoundsViolation, HasSegment: true, SegmentLength: 78, Segment: writeHeader},
	"1202 c000 0022" + sendHex:  {Cause: NoBuffer, HasSegment: true, SegmentLength: 34, Segment: sendHeader},
	"0102 e000 002e" + readHex: {
		Cause: AccessViolation, HasSegment: true, SegmentLength: 46, Segment: readHeader, HasRead: true, Read: read,
	},
}

var irregularTerminations = map[string]Termination{
	"0042 1fff":                {Cause: LocalCatastrophic},
	"3344 0000 abcd":           {Cause: 0x3344},
	"1202 8000 0022":           {Cause: NoBuffer},
	"1202 c000 00":             {Cause: NoBuffer},
	"1202 c000 0022 4143":      {Cause: NoBuffer},
	"1202 4000 ffff" + sendHex: {Cause: NoBuffer, HasSegment: true, Segment: sendHeader},
	"1104 c000 000e c240 010203040000000000001000": {Cause: TaggedInvalidVersion, HasSegment: true, SegmentLength: 14, Segment: writeHeader},

	// As siw's source lays them out on a little-endian host.
	"00ff 0000":                 {Cause: LocalCatastrophic},
	"0202 0000":                 {Cause: BadCRC},
	"2106 0000":                 {Cause: UntaggedInvalidVersion},
	"1100 0300 0040" + writeHex: {Cause: TaggedInvalidSTag, HasSegment: true, SegmentLength: 64, Segment: writeHeader},
	"2102 0300 0010" + sendHex:  {Cause: NoBuffer, HasSegment: true, SegmentLength: 16, Segment: sendHeader},
	"2007 0300 0010" + sendHex:  {Cause: StreamCatastrophic, HasSegment: true, SegmentLength: 16, Segment: sendHeader},
	"1009 0700 0010" + sendHex:  {Cause: CannotInvalidate, HasSegment: true, SegmentLength: 16, Segment: sendHeader},
	"1000 0700 0000" + readHex:  {Cause: InvalidSTag, HasSegment: true, Segment: readHeader, HasRead: true, Read: read},

	// As siw sent them, in Linux 6.12 on amd64.
	"1100 0300 0008 c140 6620a000 00005609efd23470": {
		Cause: TaggedInvalidSTag, HasSegment: true, SegmentLength: 8,
		Segment: ddp.Header{Tagged: true, Last: true, Control: 0x40, STag: 0x6620a000, Offset: 0x5609efd23470},
	},
	"2102 0300 0011 4143 00000000 00000000 00000001 00000000": {
		Cause: NoBuffer, HasSegment: true, SegmentLength: 17, Segment: ddp.Header{Last: true, Control: 0x43, MSN: 1},
	},
	"1001 0700 0000 4141 00000000 00000001 00000008 00000000 00000001 0000000000000000 00000008 3f71bd00 000055b35982c4a9": {
		Cause: BoundsViolation, HasSegment: true, Segment: ddp.Header{Last: true, Control: 0x41, Queue: 1, MSN: 8},
		HasRead: true, Read: Read{SinkSTag: 1, Size: 8, SourceSTag: 0x3f71bd00, SourceOffset: 0x55b35982c4a9},
	},
}

func checkTermination(t *testing.T, wire []byte, want Termination) {
	t.Helper()
	got := Termination{HasSegment: true, SegmentLength: 9, HasRead: true, Read: read}
	if err := got.Parse(wire); err != nil || got != want {
		t.Errorf("%x parses as %+v, %v; want %+v", wire, got, err, want)
	}
}

func encodeTermination(t Termination) []byte {
	b := bytes.Repeat([]byte{0xEE}, MaxTerminationSize)
	return b[:t.Put(b)]
}

func TestTermination(t *testing.T) {
	for text, want := range terminations {
		checkTermination(t, unhex(text), want)
		if got := encodeTermination(want); !bytes.Equal(got, unhex(text)) {
			t.Errorf("%+v encodes as %x, want %s", want, got, text)
		}
	}
	for text, want := range irregularTerminations {
		checkTermination(t, unhex(text), want)
	}
	if err := new(Termination).Parse(unhex("2002 00")); !errors.Is(err, ErrLength) {
		t.Errorf("three bytes: got %v", err)
	}
}

func TestCauses(t *testing.T) {
	protection := []Cause{
		InvalidSTag, BoundsViolation, AccessViolation, STagNotAssociated, OffsetWrap, CannotInvalidate,
		ProtectionUnspecified, OperationCannotInvalidate,
		TaggedInvalidSTag, TaggedBoundsViolation, TaggedSTagNotAssociated, TaggedOffsetWrap,
	}
	named := map[string]bool{}
	for cause := range causeTexts {
		if cause.Protection() != slices.Contains(protection, cause) {
			t.Errorf("%v: Protection is %v", cause, cause.Protection())
		}
		if named[cause.String()] {
			t.Errorf("two causes are called %q", cause)
		}
		named[cause.String()] = true
		// The allowance for siw must not disturb any correct message.
		checkTermination(t, encodeTermination(Termination{Cause: cause}), Termination{Cause: cause})
	}
	if got := Cause(0x3405).String(); got != "layer 3, error type 4, code 0x05" {
		t.Errorf("an unknown cause reads %q", got)
	}
}

func FuzzTermination(f *testing.F) {
	for _, seeds := range []map[string]Termination{terminations, irregularTerminations} {
		for text := range seeds {
			f.Add(unhex(text))
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first Termination
		if first.Parse(b) != nil {
			return
		}
		again := encodeTermination(first)
		if len(again) > len(b) {
			t.Fatalf("%x grew to %x", b, again)
		}
		checkTermination(t, again, first)
	})
}
