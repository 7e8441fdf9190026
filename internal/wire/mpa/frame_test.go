package mpa

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"
)

func TestSizes(t *testing.T) {
	var field [LengthSize]byte
	for ulpdu := range 1 << 16 {
		frame, trailer := FrameSize(ulpdu), TrailerSize(ulpdu)
		if frame%4 != 0 || frame != LengthSize+ulpdu+trailer || trailer < CRCSize || trailer > MaxTrailerSize {
			t.Fatalf("ULPDU of %d: frame %d, trailer %d", ulpdu, frame, trailer)
		}
		if PutLength(field[:], ulpdu); Length(field[:]) != ulpdu {
			t.Fatalf("length %d was written as %x", ulpdu, field)
		}
	}
}

// The FPDU of RFC 5044, figure 5: a marker, then a Send of 24 zeros.
func TestCRCOfRFCExample(t *testing.T) {
	frame := make([]byte, 48)
	frame[5], frame[6], frame[7], frame[19] = 42, 0x41, 0x43, 1
	trailer := make([]byte, TrailerSize(42))
	SealTrailer(trailer, UpdateCRC(0, frame))
	if want := []byte{0x52, 0x23, 0x99, 0x83}; !bytes.Equal(trailer, want) {
		t.Errorf("trailer is %x, want %x", trailer, want)
	}
}

func TestPaddingNeedNotBeZero(t *testing.T) {
	frame := []byte{0, 3, 'a', 'b', 'c', 7, 8, 9}
	frame = binary.LittleEndian.AppendUint32(frame, UpdateCRC(0, frame))
	if !CheckTrailer(frame[5:], UpdateCRC(0, frame[:5])) {
		t.Error("a good CRC was refused")
	}
}

func TestNoAllocation(t *testing.T) {
	payload, buffer := make([]byte, 101), make([]byte, 0, 256)
	allocations := testing.AllocsPerRun(10, func() {
		var trailer [MaxTrailerSize]byte
		crc := UpdateCRC(0, payload)
		SealTrailer(trailer[:], crc)
		request := Startup{Enhanced: true, Revision: 2, PrivateData: payload}
		if _, err := ParseStartup(request.Append(buffer)); err != nil || !CheckTrailer(trailer[:], crc) {
			t.Error("round trip failed:", err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzTrailer(f *testing.F) {
	for size := range 5 {
		f.Add(bytes.Repeat([]byte{0xA5}, size), uint(size), uint(11*size))
	}
	f.Fuzz(func(t *testing.T, ulpdu []byte, split, bit uint) {
		ulpdu = ulpdu[:min(len(ulpdu), MaxULPDU)]
		frame := bytes.Repeat([]byte{0xFF}, FrameSize(len(ulpdu)))
		PutLength(frame, len(ulpdu))
		end := LengthSize + copy(frame[LengthSize:], ulpdu)
		split %= uint(end)
		crc := func() uint32 { return UpdateCRC(UpdateCRC(0, frame[:split]), frame[split:end]) }
		SealTrailer(frame[end:], crc())

		want := make([]byte, len(frame)-CRCSize)
		copy(want, frame[:end])
		want = binary.LittleEndian.AppendUint32(want, crc32.Checksum(want, crc32.MakeTable(crc32.Castagnoli)))
		if !bytes.Equal(frame, want) || !CheckTrailer(frame[end:], crc()) {
			t.Fatalf("sealed %x, want %x and a passing check", frame, want)
		}
		frame[bit/8%uint(len(frame))] ^= 1 << (bit % 8)
		if CheckTrailer(frame[end:], crc()) {
			t.Fatalf("%x passes with a flipped bit", frame)
		}
	})
}
