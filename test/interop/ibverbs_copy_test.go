//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// writeSamples makes a secret, and files that take each way through a plain channel.
func writeSamples(t *testing.T) {
	rig.Check(t, os.WriteFile(shared("secret"), []byte("the secret of this lab"), 0o644), os.Mkdir(shared("samples"), 0o755))
	for i, size := range []int{0, 61, 9001, 10<<20 + 1} {
		rig.Check(t, os.WriteFile(filepath.Join(shared("samples"), fmt.Sprint(size)), rig.Pattern(uint64(i), size), 0o644))
	}
}

// A party is one end of a copy.
type party struct {
	machine
	prefix string // what comes before the command
	flags  string
	says   []string
}

// copySamples copies them from one party to another, which compares them.
func copySamples(t *testing.T, from, to party) {
	t.Helper()
	samples := shared("samples")
	receiver := to.start(t, fmt.Sprintf(`set -e; inbox=$(mktemp -d -p .); trap 'rm -r $inbox' EXIT; chmod 777 $inbox
		%s ./darter recv --secret-file secret --listen %s:0 --dir $inbox %s; diff -r %q $inbox/samples`, to.prefix, to.address, to.flags, samples))
	from.start(t, fmt.Sprintf("%s ./darter send --secret-file secret %s %q %s", from.prefix, from.flags, samples, receiver.listening())).
		expect(0, append(from.says, "sent 4 files")...)
	receiver.expect(0, append(to.says, "received 4 files")...)
}

// copyWithSoftware has the adapter in the guest meet Darter's own implementation of its wire.
func (a adapter) copyWithSoftware(t *testing.T) {
	inLab(t, func() {
		guest := party{firstGuest, "", "--transport ibverbs", []string{fmt.Sprintf(" over ibverbs (%s, with %s at the peer) ", a.name, a.wire)}}
		host := party{labHost(), "", "--transport " + a.wire, []string{fmt.Sprintf(" over %s (with ibverbs at the peer) ", a.wire)}}
		t.Run("from-the-guest", func(t *testing.T) { copySamples(t, guest, host) })
		t.Run("to-the-guest", func(t *testing.T) { copySamples(t, host, guest) })
	})
}

// copyBetweenAdapters names no transport.
func (a adapter) copyBetweenAdapters(t *testing.T) {
	says := []string{fmt.Sprintf(" over ibverbs (%s) ", a.name)}
	copySamples(t, party{firstGuest, "", "", says}, party{secondGuest, "", "", says})
}
