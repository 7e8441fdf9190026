package darter_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/job"
)

func TestPrintingOptionsHidesTheSecret(t *testing.T) {
	rig.HidesSecret(t, func(secret []byte) any { return darter.Secret(secret) })
	rig.HidesSecret(t, func(secret []byte) any { return darter.Options{Secret: secret} })
	rig.HidesSecret(t, func(secret []byte) any { return &job.Options{Node: darter.Options{Secret: secret}} })
	if got := fmt.Sprint(darter.Secret(nil), darter.Secret(sharedSecret)); got != "[] [hidden]" {
		t.Fatalf("secrets print as %q", got)
	}
}

func TestPrintingANodeHidesTheSecret(t *testing.T) {
	node := open(t, darter.Options{Secret: darter.Secret(sharedSecret)})
	if got := fmt.Sprintf("%+v %#[1]v %[1]d ", node); !regexp.MustCompile(`^(node \w{8} ){3}$`).MatchString(got) {
		t.Fatalf("it prints as %q", got)
	}
}

// Options that lost their secret on the way would let anyone connect.
func TestAHiddenSecretIsNotReadBack(t *testing.T) {
	for _, refused := range []darter.Secret{darter.Secret(sharedSecret), {}} {
		text, err := json.Marshal(refused)
		rig.Check(t, err)
		var secret darter.Secret
		rig.Is(t, json.Unmarshal(text, &secret), darter.ErrInvalid)
		rig.Is(t, openError(darter.Options{Secret: text}), darter.ErrInvalid)
	}
}

func TestNoSecretIsReadBackAsNone(t *testing.T) {
	text, err := json.Marshal(darter.Secret(nil))
	secret := darter.Secret(sharedSecret)
	rig.Check(t, err, json.Unmarshal(text, &secret))
	if secret != nil {
		t.Fatalf("%s has become a secret of %d bytes", text, len(secret))
	}
}

// Otherwise a host with the secret in its configuration couldn't reach one with the same in a file.
func TestASecretReadsTheSameFromTextAndFromAFile(t *testing.T) {
	const inBase64 = "d2hhdCBib3RoIGVuZHMga25vdw=="
	path := filepath.Join(t.TempDir(), "secret")
	for text, want := range map[string]string{
		inBase64:                             inBase64,
		"\ufeff " + inBase64 + "\r\n":        inBase64,
		strings.Repeat("x", 4096):            strings.Repeat("x", 4096),
		strings.Repeat("x", 4097):            "",
		inBase64 + strings.Repeat(" ", 9000): "",
		"too short":                          "",
		"":                                   "",
		" \n":                                "",
	} {
		rig.Check(t, os.WriteFile(path, []byte(text), 0o600))
		fromFile, fileErr := darter.ReadSecret(path)
		var fromText darter.Secret
		buffer := []byte(text)
		textErr := fromText.UnmarshalText(buffer)
		clear(buffer)
		if want == "" {
			rig.Is(t, fileErr, darter.ErrInvalid)
			rig.Is(t, textErr, darter.ErrInvalid)
		} else {
			rig.Check(t, fileErr, textErr)
		}
		same(t, fromFile, []byte(want))
		same(t, fromText, []byte(want))
	}
}

func FuzzSecret(f *testing.F) {
	for _, seed := range []string{"", "[]", "[hidden]", "\ufeff what both ends know\r\n", strings.Repeat("x", 4096)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		const earlier = "the one that it had before"
		secret := darter.Secret(earlier)
		switch err := secret.UnmarshalText(text); {
		case err != nil:
			rig.Is(t, err, darter.ErrInvalid)
			same(t, secret, []byte(earlier))
		case (secret == nil) != (string(text) == "[]"):
			t.Fatalf("%q gives %q", text, []byte(secret))
		case secret != nil && (len(secret) < 16 || len(secret) > 4096 || !bytes.Contains(text, secret) || secret[len(secret)-1] == '\n'):
			t.Fatalf("%q gives the secret %q", text, []byte(secret))
		}
	})
}
