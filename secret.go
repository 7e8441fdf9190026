package darter

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// A Secret is what both ends of a connection prove to know. It is a plain slice, except that packages
// fmt, slog and json show it as "[hidden]", so that options can be logged. They can't do that
// beneath an unexported field. Convert it to []byte to write it out.
type Secret []byte

const (
	minSecret, maxSecret = 16, 4096
	secretHint           = "make one with: (umask 077; head -c 32 /dev/urandom | base64 > FILE)"
)

// String returns "[hidden]", or "[]" if the secret is empty.
func (s Secret) String() string {
	if len(s) == 0 {
		return "[]"
	}
	return "[hidden]" // shorter than minSecret, so Open refuses it if it is read back
}

// Format prints String, whatever the verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText returns String in a new slice. It never fails.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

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
	secret, err := io.ReadAll(io.LimitReader(file, 2*maxSecret))
	if err != nil {
		return nil, fmt.Errorf("read the secret: %w", err)
	}
	if len(secret) < 2*maxSecret {
		secret = bytes.Trim(bytes.TrimPrefix(secret, []byte("\ufeff")), " \t\r\n")
	}
	if err := checkSecret(secret); err != nil {
		return nil, fmt.Errorf("read the secret in %q: %w", path, err)
	}
	return secret, nil
}
