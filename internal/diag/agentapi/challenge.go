package agentapi

import (
	"crypto/rand"
	"strings"
	"sync"
)

// noncesPerChallenge bounds what an agent remembers. Only proven requests add to it.
const noncesPerChallenge = 4096

// challenges admits each request once, with no clock. A challenge is replaced when it has been
// used often enough, and stays good for as long again, for the requests that are on their way.
type challenges struct {
	mu                sync.Mutex
	current, previous challenge
}

type challenge struct {
	text string
	used map[string]bool
}

func newChallenge() challenge { return challenge{rand.Text(), map[string]bool{}} }

func newChallenges() *challenges {
	return &challenges{current: newChallenge(), previous: newChallenge()}
}

func (c *challenges) latest() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current.text
}

// spend reports whether the challenge is still good, and has not been used with the nonce.
func (c *challenges) spend(text, nonce string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	named := c.current
	if text != named.text {
		named = c.previous
	}
	if text != named.text || named.used[nonce] || len(named.used) == 2*noncesPerChallenge {
		return false
	}
	named.used[strings.Clone(nonce)] = true // and not the whole header
	if len(c.current.used) == noncesPerChallenge {
		c.previous, c.current = c.current, newChallenge()
	}
	return true
}
