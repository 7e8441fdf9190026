package darter_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/job"
)

func TestPrintingOptionsHidesTheSecret(t *testing.T) {
	rig.HidesSecret(t, func(secret []byte) any { return darter.Secret(secret) })
	rig.HidesSecret(t, func(secret []byte) any { return darter.Options{Secret: secret} })
	rig.HidesSecret(t, func(secret []byte) any { return &job.Options{Node: darter.Options{Secret: secret}} })
	if got := fmt.Sprint(darter.Secret(nil), darter.Secret(sharedSecret)); got != "[] [hidden]" {
		t.Fatalf("secrets print as %q", got)
	}
}

func TestPrintingANodeHidesTheSecret(t *testing.T) {
	node := open(t, darter.Options{Secret: darter.Secret(sharedSecret)})
	if got := fmt.Sprintf("%+v %#[1]v", node); !regexp.MustCompile(`^node \w{8} node \w{8}$`).MatchString(got) {
		t.Fatalf("it prints as %q", got)
	}
}

// Options that lost their secret on the way would let anyone connect.
func TestAHiddenSecretIsNotReadBack(t *testing.T) {
	text, err := json.Marshal(darter.Secret(sharedSecret))
	rig.Check(t, err)
	var secret darter.Secret
	if json.Unmarshal(text, &secret) == nil {
		t.Fatalf("%s was taken for a secret", text)
	}
	rig.Is(t, openError(darter.Options{Secret: text}), darter.ErrInvalid)
}
