package iwarp

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// The frames here are worked out from the figures of RFC 7306, without the codecs.
// The fields of a tagged one are: length, DDP and RDMAP control, STag, offset. Those
// of an untagged one: length, control, STag to invalidate, queue, MSN, offset. Then
// come the payload and the padding.

// vector returns the frame that text gives in hexadecimal, with its CRC.
func vector(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	rig.Check(t, err)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

var immediateVectors = []struct {
	data             string
	value            uint32
	solicited        bool
	write, immediate string // write lacks its STag
}{
	{"hello", 0xCAFEF00D, false,
		"0013 c140 %08x 0000000000010008 68656c6c6f 000000",
		"001a 4148 00000000 00000000 00000001 00000000 00000000cafef00d"},
	{"solicited!", 1, true,
		"0018 c140 %08x 0000000000010008 736f6c69636974656421 0000",
		"001a 4149 00000000 00000000 00000002 00000000 0000000000000001"},
	{"", 0xFFFFFFFF, false,
		"000e c140 %08x 0000000000010008",
		"001a 4148 00000000 00000000 00000003 00000000 00000000ffffffff"},
}

// Immediate data and sends share a queue, and so its numbers.
const sendAfterImmediates = "0014 4143 00000000 00000000 00000004 00000000 6f6b 0000"

func TestSendsImmediateVectors(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(true)
	for _, v := range immediateVectors {
		request := verbs.SendRequest{
			Op: verbs.OpWriteImmediate, Inline: []byte(v.data), Immediate: v.value,
			Remote: verbs.Remote{Addr: 0x10008, Key: elsewhere.Key},
		}
		if v.solicited {
			request.Flags = verbs.Solicited
		}
		e.post(request)
		p.expectBytes(vector(t, fmt.Sprintf(v.write, elsewhere.Key)))
		p.expectBytes(vector(t, v.immediate))
		e.expect(e.sends, verbs.Completion{Op: verbs.OpWriteImmediate, Len: len(v.data)})
	}
	e.post(verbs.SendRequest{Op: verbs.OpSend, Inline: []byte("ok")})
	p.expectBytes(vector(t, sendAfterImmediates))
}

func TestReceivesImmediateVectors(t *testing.T) {
	e := newEnd(t, Options{})
	inbox := e.blank(2)
	p := e.connected(true)
	for _, v := range immediateVectors {
		target, want := e.blank(32), make([]byte, 32)
		e.postRecv(allOf(inbox))
		p.write(vector(t, fmt.Sprintf(v.write, target.Remote(0).Key)))
		p.write(vector(t, v.immediate))
		e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecvWrite, Len: len(v.data), Immediate: v.value, Solicited: v.solicited})
		copy(want[8:], v.data)
		e.expectContent(target, want)
		e.expectContent(inbox, []byte{0, 0})
	}
	e.postRecv(allOf(inbox))
	p.write(vector(t, sendAfterImmediates))
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: 2})

	// Immediate data needn't follow a write. Only its low half fits a completion.
	e.postRecv(nil)
	p.write(vector(t, "001a 4148 00000000 00000000 00000005 00000000 0102030405060708"))
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecvWrite, Immediate: 0x05060708})
}

// An atomic request's payload is: operation, identifier, STag, offset, data, its
// mask, compare data, its mask. A response's is: identifier, original value.

func TestSendsAtomicVectors(t *testing.T) {
	e := newEnd(t, Options{})
	old := e.blank(8)
	p := e.connected(true)

	e.post(verbs.SendRequest{Op: verbs.OpFetchAdd, Local: allOf(old), Remote: elsewhere, Add: 0x0102030405060708, Compare: 9})
	p.expectBytes(vector(t, `0046 414a 00000000 00000001 00000001 00000000
		00000000 00000001 a1b2c3d4 1122334455667788 0102030405060708 0000000000000000 0000000000000000 ffffffffffffffff`))
	p.write(vector(t, "001e 414b 00000000 00000003 00000001 00000000 00000001 f1f2f3f4f5f6f7f8"))
	e.expect(e.sends, verbs.Completion{Op: verbs.OpFetchAdd, Len: 8})
	e.expectContent(old, nativeWord(0xF1F2F3F4F5F6F7F8))

	// A read takes a number on the queue of requests, but none on that of responses.
	e.post(verbs.SendRequest{Op: verbs.OpRead, Local: allOf(old), Remote: elsewhere})
	p.expectBytes(vector(t, "002e 4141 00000000 00000001 00000002 00000000 00000001 0000000000000000 00000008 a1b2c3d4 1122334455667788"))
	p.write(vector(t, "0016 c142 00000001 0000000000000000 3132333435363738"))
	e.expect(e.sends, verbs.Completion{Op: verbs.OpRead, Len: 8})
	e.expectContent(old, []byte("12345678"))

	e.post(verbs.SendRequest{Op: verbs.OpCompareSwap, Local: allOf(old), Remote: elsewhere, Compare: 0x1112131415161718, Swap: 0x2122232425262728})
	p.expectBytes(vector(t, `0046 414a 00000000 00000001 00000003 00000000
		00000002 00000003 a1b2c3d4 1122334455667788 2122232425262728 ffffffffffffffff 1112131415161718 ffffffffffffffff`))
	p.write(vector(t, "001e 414b 00000000 00000003 00000002 00000000 00000003 1112131415161718"))
	e.expect(e.sends, verbs.Completion{Op: verbs.OpCompareSwap, Len: 8})
	e.expectContent(old, nativeWord(0x1112131415161718))
}

func nativeWord(v uint64) []byte { return binary.NativeEndian.AppendUint64(nil, v) }

func TestServesAtomicVectors(t *testing.T) {
	const ones, fetchAdd, compareSwap = 1<<64 - 1, 0, 2
	e := newEnd(t, Options{})
	p := e.connected(true)
	for i, v := range []struct {
		op                                                  uint32
		before, data, dataMask, compare, compareMask, after uint64
	}{
		{fetchAdd, 0x00000000FFFFFFFF, 1, 0, 0, ones, 0x0000000100000000},
		{fetchAdd, ones, 2, 0, 0, ones, 1},
		// The mask marks the top bit of each field, which no carry leaves.
		{fetchAdd, 0x00000005FFFFFFFF, 0x0000000100000001, 0x8000000080000000, 0, ones, 0x0000000600000000},
		{fetchAdd, 0xFF7F80010203FFFE, 0x0101800101FF0103, 0x8080808080808080, 0, ones, 0x0080000203020001},
		// The reserved bits are ignored, and so are a fetch-and-add's compare fields.
		{0xFFFFFFF0 | fetchAdd, 7, 1, 0, 99, 0xFF, 8},
		{compareSwap, 7, 0x0102030405060708, ones, 7, ones, 0x0102030405060708},
		{compareSwap, 7, 0x0102030405060708, ones, 7 | 1<<63, ones, 7},
		{compareSwap, 0x1111111122222222, 0xAAAAAAAABBBBBBBB, 0xFFFF00000000FFFF, 0x9999999922222222, 0xFFFFFFFF, 0xAAAA11112222BBBB},
		{compareSwap, 0x1111111122222222, ones, ones, 0x1111111122222223, 0xFFFFFFFF, 0x1111111122222222},
		{compareSwap, 7, 9, ones, 8, 0, 9},
	} {
		word, msn, id := e.region(nativeWord(v.before), fullAccess), i+1, 0xABCD0000+uint32(i)
		p.write(vector(t, fmt.Sprintf("0046 414a 00000000 00000001 %08x 00000000  %08x %08x %08x 0000000000010000 %016x %016x %016x %016x",
			msn, v.op, id, word.Remote(0).Key, v.data, v.dataMask, v.compare, v.compareMask)))
		p.expectBytes(vector(t, fmt.Sprintf("001e 414b 00000000 00000003 %08x 00000000  %08x %016x", msn, id, v.before)))
		e.expectContent(word, nativeWord(v.after))
	}
}
