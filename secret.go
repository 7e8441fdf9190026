package darter

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/darter-rdma/darter/internal/printable"
)

// A Secret is what both ends of a connection prove to know. It is a plain slice, except that packages
// fmt, slog and json show it as "[hidden]", so that options can be logged. They can't do that
// beneath an unexported field, or under a misused %w. Convert it to []byte to write it out.
type Secret []byte

const (
	minSecret, maxSecret   = 16, 4096
	maxSecretText          = 2 * maxSecret    // with white space
	noSecret, hiddenSecret = "[]", "[hidden]" // shorter than minSecret, so neither can pass for one
	secretHint             = "make one with: (umask 077; head -c 32 /dev/urandom | base64 > FILE)"
)

// String returns "[hidden]", or "[]" if the secret is empty.
func (s Secret) String() string {
	if len(s) == 0 {
		return noSecret
	}
	return hiddenSecret
}

// Format prints String, also for verbs such as %d and %#v.
func (s Secret) Format(f fmt.State, verb rune) { printable.Format(f, verb, s.String()) }

// MarshalText returns "[]" for a nil secret and otherwise "[hidden]", in a new slice. It never fails.
func (s Secret) MarshalText() ([]byte, error) {
	if s == nil {
		return []byte(noSecret), nil
	}
	return []byte(hiddenSecret), nil
}

// UnmarshalText sets the secret to a copy of what [ReadSecret] would find in a file with that text, or to nil for "[]".
// It refuses "[hidden]", and an empty text, such as a template makes of an unset variable. It changes nothing if it fails.
func (s *Secret) UnmarshalText(text []byte) error {
	switch string(text) {
	case noSecret:
		*s = nil
		return nil
	case hiddenSecret:
		return fmt.Errorf("%w: %s is what a secret prints as; put the secret itself there", ErrInvalid, hiddenSecret)
	}
	secret, err := parseSecret(text)
	if err == nil {
		*s = bytes.Clone(secret)
	}
	return err
}

// parseSecret returns the part of text that is the secret.
func parseSecret(text []byte) (Secret, error) {
	if len(text) < maxSecretText {
		text = bytes.Trim(bytes.TrimPrefix(text, []byte("\ufeff")), " \t\r\n")
	}
	return text, checkSecret(text)
}

func checkSecret(secret []byte) error {
	if len(secret) < minSecret || len(secret) > maxSecret {
		return fmt.Errorf("%w: a secret must have from %d to %d bytes; %s", ErrInvalid, minSecret, maxSecret, secretHint)
	}
	return nil
}

// ReadSecret returns the secret in a file, in a new slice. White space around it and a
// byte-order mark are left out, so that an editor doesn't change it.
func ReadSecret(path string) (Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the secret: %w", err)
	}
	defer func() { _ = file.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(file, maxSecretText))
	if err != nil {
		return nil, fmt.Errorf("read the secret: %w", err)
	}
	secret, err := parseSecret(text)
	if err != nil {
		return nil, fmt.Errorf("read the secret in %q: %w", path, err)
	}
	return secret, nil
}
