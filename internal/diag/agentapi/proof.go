package agentapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
)

const (
	challengeHeader = "Darter-Challenge"
	proofHeader     = "Darter-Proof"
	scheme          = "Darter"
	maxNonce        = 64 // characters
)

// The purposes of the tokens that agents use.
const (
	ReadToken  = "agent read"
	ProbeToken = "agent probe"
	proofToken = "agent proof"
)

// Token derives a value for one purpose from a secret. It gives away neither the secret nor
// the token of any other purpose.
func Token(secret []byte, purpose string) string {
	return sign(secret, []byte("darter token "+Version), []byte(purpose))
}

// sign puts each part's length before it, so that no two lists of parts give the same bytes.
func sign(key []byte, parts ...[]byte) string {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		mac.Write(part)
	}
	return hex.EncodeToString(mac.Sum(nil))
}

func equal(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

// A proofKey signs requests and replies. It is nil where there is no secret.
type proofKey []byte

func newProofKey(secret []byte) proofKey {
	if len(secret) == 0 {
		return nil
	}
	return proofKey(Token(secret, proofToken))
}

// request is good for one agent, which chose the challenge, and only once, by the client's nonce.
func (k proofKey) request(challenge, nonce, method, target string, body []byte) string {
	return sign(k, []byte("request"), []byte(challenge), []byte(nonce), []byte(method), []byte(target), body)
}

// reply is good only as the answer to the request that had that proof.
func (k proofKey) reply(requestProof string, status int, body []byte) string {
	return sign(k, []byte("reply"), []byte(requestProof), []byte(strconv.Itoa(status)), body)
}

// credentials are what a client puts in the header Authorization.
type credentials struct{ challenge, nonce, proof string }

func (c credentials) String() string {
	return scheme + " " + c.challenge + "." + c.nonce + "." + c.proof
}

func parseCredentials(header string) (credentials, bool) {
	rest, ok := strings.CutPrefix(header, scheme+" ")
	parts := strings.SplitN(rest, ".", 3)
	if !ok || len(parts) != 3 || len(parts[1]) > maxNonce {
		return credentials{}, false
	}
	return credentials{parts[0], parts[1], parts[2]}, true
}
