//go:build linux

package filecopy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/darter-rdma/darter/internal/rig"
)

// A change to these bytes needs a new version.
func TestControlFormat(t *testing.T) {
	if tagControl != 0x636f7079_00000000 || tagData != 0x636f7079_00000001 {
		t.Errorf("the tags are %#x and %#x", tagControl, tagData)
	}
	messages := map[string][]byte{"\x00": encodeControl(codeHello), "\x01": encodeControl(codeOK), "\x02other": encodeFailure(errors.New("other"))}
	for code, cause := range map[rune]error{
		3: ErrVersion, 4: ErrProtocol, 5: ErrLimit, 6: ErrUnsafePath, 7: ErrExists, 8: ErrDiskFull, 9: ErrChecksum, 10: ErrChanged,
		11: ErrInterrupted, 12: ErrForeign,
	} {
		messages[string(code)+cause.Error()] = encodeFailure(cause)
	}
	for want, got := range messages {
		if want = "darter copy\n\x00\x01" + want; string(got) != want {
			t.Errorf("the message is %q, want %q", got, want)
		}
	}
}

func TestFailuresKeepTheirCause(t *testing.T) {
	longest := quote(strings.Repeat("\xff", 4096))
	for _, cause := range causes {
		sent := fmt.Errorf("%s: %s: %w", longest, longest, cause)
		rig.Is(t, checkControl(encodeFailure(sent), codeOK), cause, sent.Error())
	}
}

func TestBadControlMessages(t *testing.T) {
	rig.Check(t, checkControl(encodeControl(codeOK), codeOK))
	rig.Is(t, checkControl([]byte(magic+"\x00\x09anything"), codeOK), ErrVersion, "has 9")
	for _, message := range []string{"", "GET / HTTP/1.1\r\n", magic, magic + "\x00\x01", magic + "\x00\x01\x00", magic + "\x00\x01\x01+"} {
		rig.Is(t, checkControl([]byte(message), codeOK), ErrProtocol)
	}
}

func FuzzControl(f *testing.F) {
	f.Add(encodeControl(codeOK))
	f.Add(encodeFailure(ErrChecksum))
	f.Add([]byte(magic + "\x00\x01\xff\x1b[2J\n\x9b"))
	f.Fuzz(func(t *testing.T, message []byte) {
		err := checkControl(message, codeOK)
		if (err == nil) != (string(message) == string(encodeControl(codeOK))) {
			t.Fatalf("%q gave %v", message, err)
		}
		if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("the error is %q", err)
		}
	})
}
