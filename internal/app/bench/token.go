package bench

import (
	"crypto/hmac"
	"crypto/sha256"
)

// A nonce is the initiator's random choice for one case.
type nonce [16]byte

// A token admits a case's data connection. On verbs it is the private data, and
// on the package darter it is the nodes' secret.
type token [16]byte

// token binds the nonce to the user's secret, which may be empty, and which the
// token doesn't give away.
func (n nonce) token(secret []byte) token {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("darter bench case "))
	mac.Write(n[:])
	return token(mac.Sum(nil))
}
