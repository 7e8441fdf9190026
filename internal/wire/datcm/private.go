package datcm

import (
	"bytes"
	"encoding/binary"
)

// This file has what goes in the private data of a device's own connection manager, which may pad it with zeros.

// DatagramMark is the private data, both ways, of a connection that carries the messages of two datagram queue
// pairs, and nothing else. It is long so that no program's own is taken for it.
const DatagramMark = magic + " for datagrams \x9c\x1f\xe2\x57\xb0\x6d\x43\xd8\x8a\x35\xf1\x0e\x7b"

// HasDatagramMark reports whether private data is [DatagramMark].
func HasDatagramMark(private []byte) bool {
	return string(bytes.TrimRight(private, "\x00")) == DatagramMark
}

// RejectionHeader starts a rejection by a program, as with OpenFabrics' providers. It has the major and minor
// version of DAT, and those of the provider.
const RejectionHeader = "\x02\x00\x02\x00"

// ParseRejection returns the program's part of a rejection's private data, or false if no DAT program sent it.
func ParseRejection(private []byte) ([]byte, bool) {
	if len(private) < len(RejectionHeader) || private[0] != 1 && private[0] != 2 {
		return nil, false
	}
	return private[len(RejectionHeader):], true
}

// AppendService adds the answer to a search for a listener: the magic, the version, and the To of requests for it.
func AppendService(b []byte, listener uint64) []byte {
	return binary.BigEndian.AppendUint64(append(append(b, magic...), Version), listener)
}

// ParseService undoes [AppendService].
func ParseService(private []byte) (listener uint64, _ error) {
	rest, ok := bytes.CutPrefix(private, []byte(magic))
	switch {
	case !ok || len(rest) == 0:
		return 0, ErrForeign
	case rest[0] != Version:
		return 0, ErrVersion
	case len(rest) < 1+8:
		return 0, ErrMalformed
	}
	return binary.BigEndian.Uint64(rest[1:]), nil
}
