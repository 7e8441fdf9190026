package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/app/filecopy"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/verbs"
)

// A copyBar shows a transfer's progress, if its output is a terminal.
type copyBar struct {
	terminal *os.File // or nil
	bar      *progressbar.ProgressBar
}

func newCopyBar(log *os.File) *copyBar {
	if !term.IsTerminal(int(log.Fd())) {
		log = nil
	}
	return &copyBar{terminal: log}
}

func (b *copyBar) show(done, total int64) {
	if b.terminal == nil || total == 0 {
		return
	}
	if b.bar == nil {
		// The byte too many keeps the bar up while the receiver syncs.
		b.bar = progressbar.NewOptions64(total+1, progressbar.OptionSetWriter(b.terminal), progressbar.OptionSetWidth(24),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	_ = b.bar.Set64(done)
}

func (b *copyBar) hide() {
	if b.bar != nil {
		_ = b.bar.Clear()
	}
}

// report prints the one line that sums up a transfer.
func (f *copyFlags) report(cmd *cobra.Command, node *transport.Node, verb, direction string, r filecopy.Result, skipped int) error {
	what := []string{count(r.Files, "file")}
	if r.Folders > 0 {
		what = append(what, count(r.Folders, "folder"))
	}
	if r.Links > 0 {
		what = append(what, count(r.Links, "link"))
	}
	line := fmt.Sprintf("%s %s (%s) %s %v over %s in %.2f s, %s/s", verb, strings.Join(what, ", "),
		roundedSize(float64(r.Bytes)), direction, r.Route.Remote, describeRoute(r.Route),
		r.Elapsed.Seconds(), roundedSize(float64(r.Bytes)/r.Elapsed.Seconds()))
	if skipped > 0 {
		line += fmt.Sprintf("; skipped %d", skipped)
	}
	// Within one host, to miss the best transport unasked is a surprise.
	surprising := r.Route.Remote.Addr().IsLoopback() && f.device == transport.Device{}
	for _, skip := range r.Route.Skipped {
		if f.verbose || surprising {
			line += fmt.Sprintf("; not %s: %s", skip.Transport, skip.Reason)
		}
	}
	// So is an adapter that is there, and doesn't work.
	if node.NoAdapter != nil && r.Route.Transport != "shm" && (f.verbose || !errors.Is(node.NoAdapter, verbs.ErrUnsupported)) {
		line += fmt.Sprintf("; not %s: %v", transport.Hardware, node.NoAdapter)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), oneLine(line))
	return err
}

// describeRoute names the transport, as in "shm" or "ibverbs (mlx5_0, with roce at the peer)".
func describeRoute(route darter.Route) string {
	var details []string
	if route.Adapter != "" {
		details = append(details, route.Adapter)
	}
	if route.PeerTransport != route.Transport {
		details = append(details, "with "+route.PeerTransport+" at the peer")
	}
	if len(details) == 0 {
		return route.Transport
	}
	return route.Transport + " (" + strings.Join(details, ", ") + ")"
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func roundedSize(bytes float64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%.0f B", bytes)
	}
	const prefixes = "KMGTPE"
	i := 0
	for bytes /= 1024; bytes >= 1024 && i < len(prefixes)-1; bytes /= 1024 {
		i++
	}
	return fmt.Sprintf("%.1f %ciB", bytes, prefixes[i])
}
