//go:build linux

package shm

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// formats records what each version means, so that two builds with equal versions
// can share memory. A field is written as name@offset+size.
var formats = map[int]string{1: `
shared 4302080: sides@0+4302080
side 2151040: attention@0+4 ended@4+4 starved@8+4 canRead@12+4 asleep@128+4 polled@132+4 writing@256+4 pulse@260+4 pokes@264+4 offered@384+2048 mapped@2432+2048 grants@4480+16384 requests@20864+1065088 responses@1085952+1065088
grant 64: stamp@0+8 addr@8+8 size@16+8 segment@24+8 offset@32+8 rights@40+8
lane 1065088: taken@0+4 slots@128+16384 arena@16512+1048576
slot 64: lap@0+4 ack@4+4 envelope@8+24 body@32+32
envelope 24: op@0+1 flags@1+1 carrier@2+1 small@3+1 total@4+4 key@8+4 imm@12+4 addr@16+8
reference 24: at@0+8 length@8+8 segment@16+8
ring 4329472: tail@0+8 head@128+8 nap@256+8 cells@4096+131072 arena@135168+4194304
cell 128: stamp@0+8 label@8+48 body@56+72
label 48: from@0+16 to@16+16 sourceQP@32+4 qkey@36+4 immediate@40+4 length@44+2 marks@46+1 class@47+1
marks [1 2 4], retired 0x8000000000000000, awake 0xa3a4e0da27e25ec7
ops [0 1 2 3 4 5 6 7]
flags [4 1]
carriers [0 1 2 3 4 5]
wake bits [1 2 4]
rights [2 4 8]
endings [0 1 2 3 4 5 6 7]
faults [1 2 3 4 5]
hellos [1 2 3]
sockets in @darter/shm/: [port/1 service/2 gid/ab0000000000000000000000000000cd rings/ab0000000000000000000000000000cd group/ab0000000000000000000000000000cd/seat/3]
bells [@darter/shm/bell/ef @darter/shm/group/ab0000000000000000000000000000cd/bell/4]
gid fe800102030405060708, groups of 256 and 1024
hello 6461727465722d73686d010203000400050000000000000006000000000000000700000000000000000000000000000008000000000000000000000000000000090000000a0000000b
`}

func describeFormat() string {
	var b strings.Builder
	for _, t := range []reflect.Type{
		reflect.TypeFor[shared](), reflect.TypeFor[side](), reflect.TypeFor[grant](), reflect.TypeFor[lane](),
		reflect.TypeFor[slot](), reflect.TypeFor[envelope](), reflect.TypeFor[reference](),
		reflect.TypeFor[ring](), reflect.TypeFor[cell](), reflect.TypeFor[label](),
	} {
		fmt.Fprintf(&b, "\n%s %d:", t.Name(), t.Size())
		for field := range t.Fields() {
			if field.Name != "_" {
				fmt.Fprintf(&b, " %s@%d+%d", field.Name, field.Offset, field.Type.Size())
			}
		}
	}
	fmt.Fprintf(&b, "\nmarks %d, retired %#x, awake %#x", []int{int(markImmediate), int(markSolicited), int(markVoid)}, uint64(retired), uint64(awake))
	fmt.Fprintf(&b, "\nops %d", []verbs.Op{
		verbs.OpSend, verbs.OpSendImmediate, verbs.OpSendInvalidate, verbs.OpWrite, verbs.OpWriteImmediate,
		verbs.OpRead, verbs.OpFetchAdd, verbs.OpCompareSwap,
	})
	fmt.Fprintf(&b, "\nflags %d", []verbs.Flags{verbs.Solicited, verbs.Unsignalled})
	fmt.Fprintf(&b, "\ncarriers %d", []carrier{inBody, inArena, inSegment, inProcess, wholeSend, wholeMessage})
	fmt.Fprintf(&b, "\nwake bits %d", []int{wakeForRequests, wakeForResponses, wakeForAcks})
	fmt.Fprintf(&b, "\nrights %d", []verbs.Access{verbs.RemoteRead, verbs.RemoteWrite, verbs.RemoteAtomic})
	fmt.Fprintf(&b, "\nendings %d", []ending{
		stillOpen, disconnected, failed, refusedLength, refusedInvalidate, refusedReceive, refusedProtocol, refusedAccess,
	})
	fmt.Fprintf(&b, "\nfaults %d", []region.Fault{region.WrongKey, region.WrongDomain, region.NoRight, region.OutOfBounds, region.Misaligned})
	fmt.Fprintf(&b, "\nhellos %d", []helloKind{helloRequest, helloAccept, helloReject})
	gid := verbs.GID{0xab, 15: 0xcd}
	fmt.Fprintf(&b, "\nsockets in %s: %s", namePrefix, []string{portName(1), servicePortName(2), gidName(gid), ringsName(gid), seatName(gid, 3)})
	fmt.Fprintf(&b, "\nbells %s", []string{bellName(0xef), groupBellName(gid, 4)})
	gid = newGID(0x01020304, 0x05060708)
	fmt.Fprintf(&b, "\ngid %x, groups of %d and %d", gid[:ownerBytes], groupSeats, groupBells)
	sample := hello{helloFields{
		Kind: helloAccept, MaxReads: 3, MaxPeerReads: 4, Nonce: 5, NonceAddr: 6, Host: [16]byte{7}, FromGID: verbs.GID{8}, From: 9, To: 10,
	}, []byte{11}}
	fmt.Fprintf(&b, "\nhello %x\n", sample.encode())
	return b.String()
}

func TestFormatMatchesVersion(t *testing.T) {
	if got := describeFormat(); got != formats[version] {
		t.Errorf("the format isn't that of version %d; raise the version, and record it as:%s", version, got)
	}
}

func TestSlotsAreCacheLines(t *testing.T) {
	const line = 64
	slots, _ := reflect.TypeFor[lane]().FieldByName("slots")
	requests, _ := reflect.TypeFor[side]().FieldByName("requests")
	for name, n := range map[string]int{
		"the size of a slot": sys.SizeOf[slot](), "the offset of the slots": int(slots.Offset), "the size of a lane": sys.SizeOf[lane](),
		"the offset of the lanes": int(requests.Offset), "the size of a side": sys.SizeOf[side](),
	} {
		if n%line != 0 {
			t.Errorf("%s is %d, so slots straddle cache lines", name, n)
		}
	}
}
