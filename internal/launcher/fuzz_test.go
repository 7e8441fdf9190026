package launcher

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/pmi"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// converse runs a whole session, in virtual time, with a launcher that answers each request with the next part
// of a script. Semicolons separate those. After the last it is silent, or hangs up.
func converse(t *testing.T, script string, hangsUp bool) (c *Client, value []byte, err error) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		rig.CloseAtEnd(t, ours)
		parts := strings.Split(script, ";")
		replies := make(chan string, len(parts)) // so that a request never waits for a reply to be read
		go func() {
			defer close(replies)
			for requests := bufio.NewScanner(theirs); requests.Scan(); {
				if _, err := pmi.Parse([]byte(requests.Text() + "\n")); err != nil || len(requests.Text()) >= pmi.MaxRequest {
					t.Errorf("the client has sent %q", requests.Text())
				}
				if len(parts) > 0 {
					replies <- parts[0]
					parts = parts[1:]
				} else if hangsUp {
					_ = theirs.Close()
				}
			}
		}()
		go func() {
			for reply := range replies {
				_, _ = io.WriteString(theirs, reply) // the client may have given up
			}
		}()

		c = &Client{conn: ours, reader: bufio.NewReaderSize(ours, pmi.MaxLine)}
		ctx, cancel := context.WithTimeout(t.Context(), answerTime)
		defer cancel()
		if err = c.identify(ctx, 0); err == nil {
			err = c.initialise(ctx)
		}
		if err == nil {
			value, err = c.Broadcast(t.Context(), []byte("here"), time.Now().Add(time.Minute))
		}
	})
	return c, value, err
}

// greeting returns the start of a script for a rank of three.
func greeting(rank string) string {
	return "cmd=initack\ncmd=set size=3\ncmd=set rank=" + rank + "\ncmd=set debug=0\n;cmd=response_to_init rc=0\n;" +
		"cmd=maxes keylen_max=64 vallen_max=1024\n;cmd=my_kvsname kvsname=job\n;"
}

const parting = "cmd=get_result rc=0 value=aGVyZQ\n;cmd=finalize_ack\n"

var (
	promptSession = greeting("0") + "cmd=put_result rc=0\n;cmd=barrier_out\n;" + parting
	slowSession   = greeting("1") + ";cmd=barrier_out\ncmd=publish_result info=ok\n;" + parting
	// Rank 2 has signed in, and rank 0 hasn't.
	rollCall = greeting("1") + ";cmd=publish_result rc=0\n;cmd=lookup_result port=1\n;cmd=lookup_result rc=1\n;cmd=lookup_result port=2\n;" +
		"cmd=lookup_result info=fail\n;cmd=lookup_result rc=1\n;cmd=publish_result rc=1\n"
)

func TestScriptedSessions(t *testing.T) {
	for _, script := range []string{promptSession, slowSession} {
		if _, value, err := converse(t, script, false); err != nil || string(value) != "here" {
			t.Errorf("%q gives %q and %v", script, value, err)
		}
	}
	_, _, err := converse(t, rollCall, false)
	if absent, ok := errors.AsType[*AbsentError](err); !ok || absent.Rank != 0 {
		t.Errorf("the roll call gives %v", err)
	}
}

func TestEndlessLineIsCalledTooLong(t *testing.T) {
	_, _, err := converse(t, strings.Repeat("x", pmi.MaxLine+1), false)
	rig.Is(t, err, pmi.ErrTooLong)
}

// FuzzClient lets the launcher say anything. The session must end, with a value that the launcher has given,
// or an error that is safe to print; and every rank that the client believes in must be one of the job.
func FuzzClient(f *testing.F) {
	for _, script := range []string{promptSession, slowSession, rollCall} {
		f.Add(script, false)
	}
	f.Add(greeting("2"), true)
	f.Fuzz(func(t *testing.T, script string, hangsUp bool) {
		c, value, err := converse(t, script, hangsUp)
		inJob := func(rank int) bool { return rank >= 0 && rank < c.Size && c.Size <= roster.MaxRanks }
		if err == nil {
			whole := base64.RawURLEncoding.EncodeToString(value[:len(value)/3*3]) // a last letter has spare bits
			said := strings.NewReplacer(";", "", "\r", "").Replace(script)
			if !inJob(c.Rank) || !strings.Contains(said, "cmd=barrier_out") || !strings.Contains(said, whole) {
				t.Errorf("rank %d of %d gets %q", c.Rank, c.Size, value)
			}
		} else if absent, ok := errors.AsType[*AbsentError](err); ok && !inJob(absent.Rank) || printable.Line(err.Error()) != err.Error() {
			t.Errorf("the error is %q, in a job of %d", err, c.Size)
		}
	})
}
