package rdmap

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return b
}

// The rows are those of RFC 5040, figure 4, and RFC 7306, figure 2.
func TestOpcodes(t *testing.T) {
	type row struct {
		control                        byte
		queue                          uint32
		tagged, solicited, invalidates bool
	}
	for o, want := range map[Opcode]row{
		Write:                   {control: 0x40, tagged: true},
		ReadRequest:             {control: 0x41, queue: 1},
		ReadResponse:            {control: 0x42, tagged: true},
		Send:                    {control: 0x43},
		SendInvalidate:          {control: 0x44, invalidates: true},
		SendSolicited:           {control: 0x45, solicited: true},
		SendSolicitedInvalidate: {control: 0x46, solicited: true, invalidates: true},
		Terminate:               {control: 0x47, queue: 2},
		Immediate:               {control: 0x48},
		ImmediateSolicited:      {control: 0x49, solicited: true},
		AtomicRequest:           {control: 0x4A, queue: 1},
		AtomicResponse:          {control: 0x4B, queue: 3},
	} {
		if got := (row{o.Control(), o.Queue(), o.Tagged(), o.Solicited(), o.Invalidates()}); got != want {
			t.Errorf("%v: got %+v, want %+v", o, got, want)
		}
	}
	if got := ReadRequest.String() + ", " + Opcode(12).String(); got != "RDMA Read Request, opcode 12" {
		t.Errorf("names: %s", got)
	}
}

func TestEveryControlByte(t *testing.T) {
	for b := range 256 {
		var want error
		if b>>6 != 1 {
			want = ErrVersion
		} else if b&15 > 11 {
			want = ErrOpcode
		}
		if o, err := ParseControl(byte(b)); !errors.Is(err, want) || err == nil && int(o) != b&15 {
			t.Errorf("%#x parses as %v, %v", b, o, err)
		}
	}
}

// The vectors are worked out from the figures of RFC 5040 and RFC 7306.
var (
	readWire = unhex("01020304 1112131415161718 21222324 31323334 4142434445464748")
	read     = Read{0x01020304, 0x1112131415161718, 0x21222324, 0x31323334, 0x4142434445464748}

	fetchAddWire = unhex(`00000000 00000007 0a0b0c0d 0000000100000008
		0000000000000005 0000000000000000 0000000000000000 ffffffffffffffff`)
	fetchAdd = Atomic{Op: FetchAdd, ID: 7, STag: 0x0A0B0C0D, Offset: 1<<32 + 8, Data: 5, CompareMask: math.MaxUint64}

	compareSwapWire = unhex(`00000002 01020304 11121314 2122232425262728
		3132333435363738 4142434445464748 5152535455565758 6162636465666768`)
	compareSwap = Atomic{
		Op: CompareSwap, ID: 0x01020304, STag: 0x11121314, Offset: 0x2122232425262728,
		Data: 0x3132333435363738, DataMask: 0x4142434445464748,
		Compare: 0x5152535455565758, CompareMask: 0x6162636465666768,
	}

	resultWire = unhex("01020304 1112131415161718")
	result     = AtomicResult{ID: 0x01020304, Original: 0x1112131415161718}

	immediateWire = unhex("0102030405060708")
)

// immediate gives Immediate Data the shape of the other payloads.
type immediate uint64

func (i *immediate) Put(b []byte) { PutImmediate(b, uint64(*i)) }

func (i *immediate) Parse(b []byte) error {
	v, err := ParseImmediate(b)
	*i = immediate(v)
	return err
}

type payload[T comparable] interface {
	*T
	Parse([]byte) error
	Put([]byte)
}

func checkVector[T comparable, P payload[T]](t *testing.T, wire []byte, want T) {
	t.Helper()
	var got T
	if err := P(&got).Parse(wire); err != nil || got != want {
		t.Errorf("%x parses as %+v, %v; want %+v", wire, got, err, want)
	}
	b := bytes.Repeat([]byte{0xEE}, len(wire))
	if P(&want).Put(b); !bytes.Equal(b, wire) {
		t.Errorf("%+v encodes as %x, want %x", want, b, wire)
	}
	for _, wrong := range [][]byte{nil, b[:len(b)-1], append(b, 0)} {
		if err := P(&got).Parse(wrong); !errors.Is(err, ErrLength) {
			t.Errorf("%T of %d bytes: got %v", got, len(wrong), err)
		}
	}
}

func TestVectors(t *testing.T) {
	checkVector(t, readWire, read)
	checkVector(t, fetchAddWire, fetchAdd)
	checkVector(t, compareSwapWire, compareSwap)
	checkVector(t, resultWire, result)
	checkVector(t, immediateWire, immediate(0x0102030405060708))
}

func TestAtomicOpcode(t *testing.T) {
	b := bytes.Repeat([]byte{0xFF}, AtomicSize) // the reserved bits are set too
	for op := range AtomicOp(16) {
		b[3] = 0xF0 | byte(op)
		var a Atomic
		err := a.Parse(b)
		if known := op == 0 || op == 2; known && (err != nil || a.Op != op) || !known && !errors.Is(err, ErrOpcode) {
			t.Errorf("operation %d parses as %d, %v", op, a.Op, err)
		}
	}
}

func TestApply(t *testing.T) {
	const all = math.MaxUint64
	for name, c := range map[string]struct {
		Atomic
		old, want uint64
	}{
		"add carries":    {Atomic{Op: FetchAdd, Data: 1}, 0xFFFFFFFF, 1 << 32},
		"add wraps":      {Atomic{Op: FetchAdd, Data: 2}, all, 1},
		"two fields":     {Atomic{Op: FetchAdd, Data: 1<<32 | 1, DataMask: 1 << 31}, 5<<32 | 0xFFFFFFFF, 6 << 32},
		"one-bit fields": {Atomic{Op: FetchAdd, Data: 0b0110, DataMask: all}, 0b0011, 0b0101},
		"swap":           {Atomic{Op: CompareSwap, Data: 9, DataMask: all, Compare: 4, CompareMask: all}, 4, 9},
		"no swap":        {Atomic{Op: CompareSwap, Data: 9, DataMask: all, Compare: 4, CompareMask: all}, 1<<63 | 4, 1<<63 | 4},
		"masked swap":    {Atomic{Op: CompareSwap, Data: 0xABCD, DataMask: 0xFF00, Compare: 0xFF34, CompareMask: 0xFF}, 0x1234, 0xAB34},
		"always swap":    {Atomic{Op: CompareSwap, Data: 9, DataMask: all}, 77, 9},
	} {
		if got := c.Apply(c.old); got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want)
		}
	}
}

// RFC 7306 defines the masked sum bit by bit.
func TestMaskedAddMatchesRippleCarry(t *testing.T) {
	random := rand.New(rand.NewPCG(7306, 1))
	for i := range 10000 {
		old, a := random.Uint64(), Atomic{Op: FetchAdd, Data: random.Uint64(), DataMask: math.MaxUint64}
		for range i % 8 {
			a.DataMask &= random.Uint64()
		}
		var want, carry uint64
		for bit := range 64 {
			sum := old>>bit&1 + a.Data>>bit&1 + carry
			want |= sum & 1 << bit
			carry = sum >> 1 &^ (a.DataMask >> bit)
		}
		if got := a.Apply(old); got != want {
			t.Fatalf("%#x + %#x with mask %#x is %#x, want %#x", old, a.Data, a.DataMask, got, want)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		var b [MaxTerminationSize]byte
		r, a, ar := read, compareSwap, result
		term := Termination{Cause: InvalidSTag, HasSegment: true, HasRead: true}
		r.Put(b[:])
		ok := r.Parse(b[:ReadSize]) == nil
		a.Put(b[:])
		ok = ok && a.Parse(b[:AtomicSize]) == nil
		ar.Put(b[:])
		ok = ok && ar.Parse(b[:AtomicResultSize]) == nil
		if !ok || term.Parse(b[:term.Put(b[:])]) != nil {
			t.Error("round trip failed")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// fuzzPayload checks that whatever parses is encoded again as it came, but for
// the bits of reserved, a mask over the first bytes.
func fuzzPayload[T comparable, P payload[T]](f *testing.F, seed []byte, reserved ...byte) {
	f.Add(seed)
	f.Fuzz(func(t *testing.T, b []byte) {
		var v T
		if P(&v).Parse(b) != nil {
			return
		}
		want := bytes.Clone(b)
		for i, mask := range reserved {
			want[i] &^= mask
		}
		checkVector[T, P](t, want, v)
	})
}

func FuzzRead(f *testing.F)         { fuzzPayload[Read](f, readWire) }
func FuzzAtomic(f *testing.F)       { fuzzPayload[Atomic](f, compareSwapWire, 0xFF, 0xFF, 0xFF, 0xF0) }
func FuzzAtomicResult(f *testing.F) { fuzzPayload[AtomicResult](f, resultWire) }
func FuzzImmediate(f *testing.F)    { fuzzPayload[immediate](f, immediateWire) }
