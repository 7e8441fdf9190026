package darter_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

const sharedSecret = "sixteen or more bytes"

func openError(options darter.Options) error {
	node, err := darter.Open(options)
	if err == nil {
		return node.Close()
	}
	return err
}

func secretFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "secret")
	rig.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestInvalidOptions(t *testing.T) {
	var devices []*verbs.Device
	for i := range 6 {
		devices = append(devices, disguised(t, fmt.Sprint("adapter", i), openIWARP, nil))
	}
	for word, all := range map[string][]darter.Options{
		"Timeout":            {{Timeout: -1}, {Timeout: 10*time.Millisecond - 1}},
		"UnexpectedMessages": {{UnexpectedMessages: -1}, {UnexpectedMessages: 1<<20 + 1}},
		"UnexpectedBytes":    {{UnexpectedBytes: -1}, {UnexpectedBytes: 1<<30 + 1}},
		"secret":             {{Secret: []byte{}}, {Secret: make([]byte, 15)}, {Secret: make([]byte, 4097)}},
		"nil":                {{Devices: []*verbs.Device{nil}}},
		"devices":            {{Devices: devices}, {Devices: []*verbs.Device{devices[0], devices[0]}}},
		"TLS":                {{TLS: rig.TLSConfig(t), Devices: []*verbs.Device{disguised(t, "iwarp", openIWARP, nil)}}},
	} {
		for _, options := range all {
			rig.Is(t, openError(options), darter.ErrInvalid, word)
		}
	}
	rig.Is(t, openError(darter.Options{Transport: "pigeon"}), darter.ErrTransport, "pigeon")

	rig.Check(t, openError(darter.Options{Timeout: 10 * time.Millisecond, Secret: make([]byte, 4096), Devices: devices[:4]}))
	for _, options := range []darter.Options{
		{UnexpectedMessages: 1, UnexpectedBytes: 1, Secret: make([]byte, 16)}, {UnexpectedMessages: 1 << 20, UnexpectedBytes: 1 << 30},
	} {
		a, b := pair(t, options)
		useEveryOperation(t, a, b, 1024)
	}
}

func TestInvalidEnvironment(t *testing.T) {
	for _, c := range []struct {
		name, value string
		kind        error
	}{
		{"DARTER_TRANSPORT", "pigeon", darter.ErrTransport},
		{"DARTER_LOG", "loud", darter.ErrInvalid},
		{"DARTER_SECRET_FILE", filepath.Join(t.TempDir(), "missing"), fs.ErrNotExist},
		{"DARTER_SECRET_FILE", secretFile(t, "short\n"), darter.ErrInvalid},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.name, c.value)
			rig.Is(t, openError(darter.Options{}), c.kind, c.name)
		})
	}
}

func TestReadSecret(t *testing.T) {
	for _, content := range []string{sharedSecret, sharedSecret + "\n", "\ufeff \t" + sharedSecret + "\r\n\r\n"} {
		secret, err := darter.ReadSecret(secretFile(t, content))
		rig.Check(t, err)
		same(t, secret, []byte(sharedSecret))
	}
	for _, content := range []string{"", strings.Repeat(" ", 20), strings.Repeat("x", 4097), sharedSecret + strings.Repeat(" ", 9000) + "x"} {
		path := secretFile(t, content)
		_, err := darter.ReadSecret(path)
		rig.Is(t, err, darter.ErrInvalid, path)
	}
}
