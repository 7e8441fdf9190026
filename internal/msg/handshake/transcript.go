package handshake

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

const macSize = sha256.Size

// A transcript is the messages so far, and the key that vouches for them. A copy of
// one continues independently.
type transcript struct {
	key, messages []byte
	hasSecret     bool
}

func newTranscript(secret, greeting, challenge []byte) transcript {
	// Used as the key itself, a secret would equal any that adds zeros to it.
	extract := hmac.New(sha256.New, []byte("darter handshake key"))
	extract.Write(secret)
	t := transcript{key: extract.Sum(nil), hasSecret: secret != nil}
	t.add(greeting)
	t.add(challenge)
	return t
}

func (t *transcript) add(message []byte) {
	t.messages = slices.Concat(t.messages, binary.BigEndian.AppendUint16(nil, uint16(len(message))), message)
}

// bind makes the MACs that follow good for one encrypted connection only. Without a
// secret anyone can compute them, so there is nothing to bind.
func (t *transcript) bind(conn verbs.ConnInfo) {
	if t.hasSecret && len(conn.ChannelBinding) > 0 {
		t.add(conn.ChannelBinding)
	}
}

// sign adds a message to the transcript, and returns it with its MAC.
func (t *transcript) sign(sender role, message []byte) []byte {
	t.add(message)
	mac := hmac.New(sha256.New, t.key)
	mac.Write([]byte(sender + "\x00"))
	mac.Write(t.messages)
	return mac.Sum(slices.Clip(message))
}

// verify adds a signed message to the transcript, and returns it without its MAC if
// that is right.
func (t *transcript) verify(sender role, signed []byte) (message []byte, ok bool) {
	message = signed[:max(0, len(signed)-macSize)]
	if !hmac.Equal(signed, t.sign(sender, message)) {
		return nil, false
	}
	return message, true
}

// unpadded returns a signed message of the same length as like, without the zeros that an
// adapter adds to private data.
func unpadded(signed, like []byte) []byte { return signed[:min(len(signed), len(like)+macSize)] }

func newNonce() (nonce hello.Nonce) {
	_, _ = rand.Read(nonce[:]) // it never fails
	return nonce
}
