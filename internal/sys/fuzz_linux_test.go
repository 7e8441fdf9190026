package sys

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"
)

// FuzzKernelReports reads a text as a list of mappings, and its lines as the data of control messages.
// Their framing is the kernel's, and is trusted.
func FuzzKernelReports(f *testing.F) {
	f.Add([]byte("1000-2000 rw-p 0 00:00 0\n\n2000-3000 r--p 0 00:00 0 /a name\n"), uint16(0x1fff), uint16(2))
	f.Fuzz(func(t *testing.T, text []byte, start, length uint16) {
		from, to := uint64(start), uint64(start)+uint64(length)
		if readOnlyIn(bytes.NewReader(text), from, to) && !readOnlyIn(bytes.NewReader(text), 0, to+1) {
			t.Fatal("a part is read-only, but nothing of the whole")
		}

		var messages []byte
		for line := range bytes.SplitSeq(text, []byte("\n")) {
			message := make([]byte, unix.CmsgSpace(len(line)))
			data, _ := putControl(message, int32(start>>1), int32(length), len(line))
			copy(data, line)
			messages = append(messages, message...)
		}
		for line := range bytes.SplitSeq(text, []byte("\n")) {
			kind, data, rest := nextControl(messages)
			if messages = rest; kind != controlKind(start>>1)<<16|controlKind(length) || !bytes.Equal(data, line) {
				t.Fatalf("%q comes back as %q, of the kind %#x", line, data, kind)
			}
		}
		if len(messages) > 0 {
			t.Fatalf("%x is left over", messages)
		}
	})
}
