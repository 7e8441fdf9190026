package rig

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// A Log collects what is written to it. The zero value is empty, and it is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write implements io.Writer.
func (l *Log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

// String returns all that has been written.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logger returns one that writes messages of every level to l.
func (l *Log) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// Await ends the test unless the log has some words within Patience.
func (l *Log) Await(t testing.TB, words string) {
	t.Helper()
	Eventually(t, "the log has "+words, func() bool { return strings.Contains(l.String(), words) })
}
