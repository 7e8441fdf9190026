package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter"
)

const (
	secretVariable = "DARTER_SECRET_FILE"
	makeSecret     = "(umask 077; head -c 32 /dev/urandom | base64 > darter.secret)"
)

// accessFlags say who may connect. Their methods' errors are in the asking.
type accessFlags struct {
	secretFile string
	insecure   bool
}

// defineSecret adds --secret-file, which both ends take.
func (f *accessFlags) defineSecret(cmd *cobra.Command) {
	usage := "both ends prove that they know the secret in `FILE` (default $" + secretVariable + ")"
	cmd.Flags().Func("secret-file", usage, func(path string) error {
		if path == "" { // as from a shell variable that isn't set
			return errors.New("name a file")
		}
		f.secretFile = path
		return nil
	})
}

// defineInsecure adds --insecure, for a command that can listen.
func (f *accessFlags) defineInsecure(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.insecure, "insecure", false, "let --listen go beyond loopback without a secret")
}

func (f *accessFlags) secretPath() string { return cmp.Or(f.secretFile, os.Getenv(secretVariable)) }

// secret returns the value for darter.Options.Secret, which is nil if there is none.
func (f *accessFlags) secret() ([]byte, error) {
	if f.secretPath() == "" {
		return nil, nil
	}
	return darter.ReadSecret(f.secretPath())
}

// mayExpose reports whether a listener may go beyond loopback.
func (f *accessFlags) mayExpose() bool { return f.insecure || f.secretPath() != "" }

// permit checks that a listener may have an address, a "[scheme://]host:port". It
// returns the one to listen at, since a name might resolve differently next time.
func (f *accessFlags) permit(address string) (string, error) {
	if f.mayExpose() {
		return address, nil
	}
	scheme, hostPort := cutScheme(address)
	resolved, err := net.ResolveTCPAddr("tcp", hostPort)
	if err != nil {
		return "", failed(fmt.Errorf("listen at %q: %w", address, err))
	}
	if !resolved.IP.IsLoopback() {
		return "", fmt.Errorf("%q is beyond loopback, where anyone could connect; make a secret with %s and give "+
			"both ends --secret-file darter.secret, or add --insecure if you trust the network", address, makeSecret)
	}
	return scheme + resolved.String(), nil
}

// cutScheme splits an address after its "://", if it has one.
func cutScheme(address string) (scheme, hostPort string) {
	if name, rest, ok := strings.Cut(address, "://"); ok {
		return name + "://", rest
	}
	return "", address
}
