// Package pmi is the codec of version 1.1 of the Process Management Interface, which MPICH's
// mpiexec and Slurm's srun speak to the processes that they start. A message is one line of
// words of the form name=value, the first of which is cmd. Nothing can be quoted.
//
// Its functions keep no state, and are safe for concurrent use.
package pmi

import (
	"bytes"
	"errors"
	"strconv"
)

// The version of the protocol, as the command init states it.
const (
	Version    = "1"
	Subversion = "1"
)

const (
	// MaxRequest is the longest line that launchers read, with its newline.
	MaxRequest = 1023
	// MaxLine is the longest that Parse takes. A reply can hold a value of 1 KiB, and more.
	MaxLine = 4096
)

var (
	// ErrMalformed means that a line is no message, or that a word can't be part of one.
	ErrMalformed = errors.New("not a message of PMI-1")
	// ErrTooLong means that a line is beyond MaxRequest or MaxLine.
	ErrTooLong = errors.New("too long for PMI-1")
)

// A Field is one word of a message. It is a plain value.
type Field struct{ Name, Value string }

// Append appends a message to b, or else returns b as it was. Names and values are of
// printable ASCII, without spaces and equals signs, at which launchers split them.
func Append(b []byte, command string, fields ...Field) ([]byte, error) {
	if !isWord(command) {
		return b, ErrMalformed
	}
	line := append(append(b, "cmd="...), command...)
	for _, f := range fields {
		if !isWord(f.Name) || !isWord(f.Value) {
			return b, ErrMalformed
		}
		line = append(append(line, ' '), f.Name...)
		line = append(append(line, '='), f.Value...)
	}
	if len(line)-len(b) >= MaxRequest {
		return b, ErrTooLong
	}
	return append(line, '\n'), nil
}

func isWord(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' || s[i] == '=' {
			return false
		}
	}
	return s != ""
}

// A Message is a view of one line. It and the values that it returns alias that line.
type Message struct{ words []byte }

// Parse reads a line, with its newline.
func Parse(line []byte) (Message, error) {
	if len(line) > MaxLine {
		return Message{}, ErrTooLong
	}
	words, after, ended := bytes.Cut(line, []byte{'\n'})
	m := Message{words}
	if !ended || len(after) > 0 || !bytes.HasPrefix(words, []byte("cmd=")) || len(m.Value("cmd")) == 0 {
		return Message{}, ErrMalformed
	}
	return m, nil
}

// Is reports whether the message has that command.
func (m Message) Is(command string) bool { return string(m.Value("cmd")) == command }

// Value returns the first value of that name, or nil. Words that are no fields are passed
// over, since launchers put sentences in their complaints.
func (m Message) Value(name string) []byte {
	for rest := m.words; len(rest) > 0; {
		var word []byte
		word, rest, _ = bytes.Cut(rest, []byte{' '})
		if found, value, ok := bytes.Cut(word, []byte{'='}); ok && string(found) == name {
			return value
		}
	}
	return nil
}

// Int returns the value of that name, if it is a number of 32 bits.
func (m Message) Int(name string) (_ int, ok bool) {
	n, err := strconv.ParseInt(string(m.Value(name)), 10, 32)
	return int(n), err == nil
}

// Failed reports whether a reply says that its request has failed. Most do that by rc, but
// Slurm's name service by info, and a reply with neither is a success.
func (m Message) Failed() bool {
	rc, info := m.Value("rc"), m.Value("info")
	return rc != nil && string(rc) != "0" || info != nil && string(info) != "ok"
}

// String returns the line in quotes, which is safe for a terminal.
func (m Message) String() string { return strconv.Quote(string(m.words)) }
