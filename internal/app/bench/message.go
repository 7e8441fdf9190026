package bench

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
)

// A control message is a frame: frameMagic, a byte of protocolVersion, a 16-bit
// big-endian length, and that many bytes of JSON. The conversation goes:
//
//	initiator           responder
//	hello               hello
//	open(case, nonce)   ready(port), or unusable(text)   for each case
//	round(round)                                         for each round
//	count(count)        count, once it has verified
//	close               close
//
// Either side sends beat at any time, and fail(text) before it gives up.
const (
	frameMagic      = "DRTB"
	protocolVersion = 2
	frameHeaderSize = len(frameMagic) + 3
	maxFrameBody    = 4096
	// maxText leaves room for JSON's escapes, of up to six bytes for one.
	maxText = 512
)

type kind string

const (
	kindHello    kind = "hello"
	kindOpen     kind = "open"
	kindReady    kind = "ready"
	kindUnusable kind = "unusable"
	kindRound    kind = "round"
	kindCount    kind = "count"
	kindClose    kind = "close"
	kindBeat     kind = "beat"
	kindFail     kind = "fail"
)

type message struct {
	Kind  kind       `json:"kind"`
	Case  Case       `json:"case,omitzero"`
	Host  netip.Addr `json:"host,omitzero"` // for an adapter only
	Port  uint16     `json:"port,omitzero"`
	Nonce nonce      `json:"nonce,omitzero"`
	Round round      `json:"round,omitzero"`
	Count uint64     `json:"count,omitzero"`
	Text  string     `json:"text,omitzero"`
}

var (
	errForeign = errors.New("the peer doesn't speak the protocol of darter bench")
	errVersion = errors.New("run the same version of darter at both ends")
)

func writeMessage(w io.Writer, m message) error {
	m.Text = strings.ToValidUTF8(m.Text[:min(len(m.Text), maxText)], "")
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	frame := append([]byte(frameMagic), protocolVersion)
	frame = binary.BigEndian.AppendUint16(frame, uint16(len(body)))
	_, err = w.Write(append(frame, body...))
	return err
}

// readMessage returns the next message, which has a known kind and is within the
// limits. Its Text is still the peer's own.
func readMessage(r io.Reader) (message, error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message{}, err
	}
	version, length := header[len(frameMagic)], binary.BigEndian.Uint16(header[len(frameMagic)+1:])
	switch {
	case string(header[:len(frameMagic)]) != frameMagic:
		return message{}, errForeign
	case version != protocolVersion:
		return message{}, fmt.Errorf("the peer speaks protocol %d, not %d; %w", version, protocolVersion, errVersion)
	case length > maxFrameBody:
		return message{}, fmt.Errorf("%w: a message of %d bytes, more than %d", errForeign, length, maxFrameBody)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return message{}, err
	}
	var m message
	if err := json.Unmarshal(body, &m); err != nil {
		return message{}, fmt.Errorf("%w: %w", errForeign, err)
	}
	if err := m.check(); err != nil {
		return message{}, fmt.Errorf("refused: %w", err)
	}
	return m, nil
}

func (m message) check() error {
	switch m.Kind {
	case kindOpen:
		return m.Case.check()
	case kindRound:
		if d := m.Round.Duration; d < 0 || d > MaxDuration {
			return fmt.Errorf("the duration is %v, but must be from 0 to %v", d, MaxDuration)
		}
	case kindHello, kindReady, kindUnusable, kindCount, kindClose, kindBeat, kindFail:
	default:
		return fmt.Errorf("unknown kind of message %q", m.Kind)
	}
	return nil
}
