// Package logging reads DARTER_LOG and DARTER_DEBUG.
package logging

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"
)

// Stderr writes to standard error. Unlike [os.Stderr], it doesn't end the process at a broken pipe, which a C
// program may have chosen to ignore. It is safe for concurrent use.
type Stderr struct{}

// Write implements [io.Writer].
func (Stderr) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		n, err := syscall.Write(syscall.Stderr, p[written:])
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

// Default returns a logger that is silent unless DARTER_LOG names a level. It
// then writes to standard error, with microsecond times and the process id.
func Default() (*slog.Logger, error) { return forLevel(os.Getenv("DARTER_LOG"), Stderr{}) }

func forLevel(name string, out io.Writer) (*slog.Logger, error) {
	if name == "" {
		return slog.New(slog.DiscardHandler), nil
	}
	var level slog.Level
	if level.UnmarshalText([]byte(name)) != nil {
		return nil, fmt.Errorf("DARTER_LOG is %q; set it to debug, info, warn or error, or unset it", name)
	}
	handler := slog.NewTextHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: microseconds})
	return slog.New(handler).With("pid", os.Getpid()), nil
}

func microseconds(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindTime {
		return slog.String(attr.Key, attr.Value.Time().Format("2006-01-02T15:04:05.000000Z07:00"))
	}
	return attr
}

// TraceRefs reports whether DARTER_DEBUG, a list with commas, asks for the place where
// each object was made.
func TraceRefs() (on bool, _ error) {
	for option := range strings.SplitSeq(os.Getenv("DARTER_DEBUG"), ",") {
		switch strings.TrimSpace(option) {
		case "refs":
			on = true
		case "":
		default:
			return false, fmt.Errorf("DARTER_DEBUG has %q; set it to refs, or unset it", option)
		}
	}
	return on, nil
}
