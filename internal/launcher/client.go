package launcher

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/darter-rdma/darter/internal/wire/pmi"
	"github.com/darter-rdma/darter/internal/wire/roster"
	"github.com/darter-rdma/darter/verbs"
)

// answerTime bounds the wait for a reply that depends on no other rank.
const answerTime = 30 * time.Second

var errRefused = errors.New("the launcher has refused")

// A Client is a process's session with a launcher that speaks PMI-1. It belongs to one goroutine.
type Client struct {
	// Rank and Size are this process's, and its job's.
	Rank, Size int

	conn             net.Conn
	reader           *bufio.Reader
	store            string // the name of the job's keys and values
	maxKey, maxValue int    // which count a final zero byte
	waiting          bool   // barrier_out is yet to come, before any reply or after it
}

// Connect starts the session, which a process can do once. Unless [Client.Broadcast] ends it,
// it lasts until the process exits, and the launcher may then end the other ranks.
func Connect(ctx context.Context, e Endpoint) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	conn, err := e.open(ctx)
	if err != nil {
		return nil, err
	}
	c := &Client{Rank: e.rank, Size: e.size, conn: conn, reader: bufio.NewReaderSize(conn, pmi.MaxLine)}
	if e.address != "" {
		err = c.identify(ctx, e.id)
	}
	if err == nil {
		err = c.initialise(ctx)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func field(name, value string) pmi.Field { return pmi.Field{Name: name, Value: value} }

// identify learns what the environment would have said beside PMI_FD.
func (c *Client) identify(ctx context.Context, id int) error {
	if _, err := c.ask(ctx, "initack", "initack", field("pmiid", strconv.Itoa(id))); err != nil {
		return err
	}
	settings := map[string]int{}
	for _, name := range []string{"size", "rank", "debug"} {
		m, err := c.reply(ctx, "set")
		if err != nil {
			return err
		}
		var ok bool
		if settings[name], ok = m.Int(name); !ok {
			return fmt.Errorf("the launcher says %v, and no %s", m, name)
		}
	}
	if c.Rank, c.Size = settings["rank"], settings["size"]; c.Rank < 0 || c.Rank >= c.Size || c.Size > roster.MaxRanks {
		return fmt.Errorf("%w: the launcher makes this rank %d of %d, and a job has at most %d", verbs.ErrInvalid, c.Rank, c.Size, roster.MaxRanks)
	}
	return nil
}

func (c *Client) initialise(ctx context.Context) error {
	_, err := c.ask(ctx, "init", "response_to_init", field("pmi_version", pmi.Version), field("pmi_subversion", pmi.Subversion))
	if err != nil {
		return err
	}
	m, err := c.ask(ctx, "get_maxes", "maxes")
	if err != nil {
		return err
	}
	c.maxKey, _ = m.Int("keylen_max") // without them, nothing fits
	c.maxValue, _ = m.Int("vallen_max")
	m, err = c.ask(ctx, "get_my_kvsname", "my_kvsname")
	c.store = string(m.Value("kvsname"))
	return err
}

// Broadcast returns the value that rank 0 has given, once every rank has called it, and ends
// the session. If one hasn't by the deadline, the error comes within 2 s, and is an
// [*AbsentError] if the launcher can tell which.
func (c *Client) Broadcast(ctx context.Context, value []byte, deadline time.Time) ([]byte, error) {
	const key = "darter-job"
	where := []pmi.Field{field("kvsname", c.store), field("key", key)}
	if c.Rank == 0 {
		text := base64.RawURLEncoding.EncodeToString(value)
		if len(key) >= c.maxKey || len(text) >= c.maxValue {
			return nil, fmt.Errorf("%w: the launcher takes keys below %d bytes and values below %d, and the job needs %d and %d",
				verbs.ErrLimit, c.maxKey, c.maxValue, len(key), len(text))
		}
		if _, err := c.ask(ctx, "put", "put_result", append(where, field("value", text))...); err != nil {
			return nil, err
		}
	}
	if err := c.barrier(ctx, deadline); err != nil {
		return nil, err
	}
	m, err := c.ask(ctx, "get", "get_result", where...)
	if err == nil {
		value, err = base64.RawURLEncoding.AppendDecode(nil, m.Value("value"))
	}
	if err != nil {
		return nil, fmt.Errorf("rank 0 has left no address, so it may not be a Darter program: %w", err)
	}
	if _, err := c.ask(ctx, "finalize", "finalize_ack"); err != nil {
		return nil, err
	}
	return value, c.conn.Close()
}

// ask returns a message that is good until the next is read.
func (c *Client) ask(ctx context.Context, command, answer string, fields ...pmi.Field) (pmi.Message, error) {
	if err := c.send(command, fields...); err != nil {
		return pmi.Message{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return c.reply(ctx, answer)
}

// send doesn't block, since at most two short requests are unanswered.
func (c *Client) send(command string, fields ...pmi.Field) error {
	line, err := pmi.Append(nil, command, fields...)
	if err == nil {
		_, err = c.conn.Write(line)
	}
	if err != nil {
		return fmt.Errorf("send %s to the launcher: %w", command, err)
	}
	return nil
}

func (c *Client) reply(ctx context.Context, command string) (pmi.Message, error) {
	for {
		m, err := c.read(ctx)
		switch {
		case err != nil:
			return m, fmt.Errorf("wait for %s from the launcher: %w", command, err)
		case m.Is("barrier_out") && c.waiting && !m.Failed():
			if c.waiting = false; m.Is(command) {
				return m, nil
			}
		case !m.Is(command):
			return m, fmt.Errorf("the launcher says %v in place of %s", m, command)
		case m.Failed():
			return m, fmt.Errorf("%w: %v", errRefused, m)
		default:
			return m, nil
		}
	}
}

// read takes nothing unless a whole line comes before ctx ends.
func (c *Client) read(ctx context.Context) (pmi.Message, error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.conn.SetReadDeadline(time.Now()) // if this fails, so does the read
		close(interrupted)
	})
	defer func() {
		if !stop() {
			<-interrupted
			_ = c.conn.SetReadDeadline(time.Time{})
		}
	}()
	for n := 1; ; n++ {
		line, err := c.reader.Peek(n)
		switch {
		case err != nil && ctx.Err() != nil:
			return pmi.Message{}, ctx.Err()
		case errors.Is(err, bufio.ErrBufferFull):
			return pmi.Message{}, fmt.Errorf("it has sent over %d bytes in one line, which is %w", pmi.MaxLine, pmi.ErrTooLong)
		case err != nil:
			return pmi.Message{}, err
		case line[n-1] == '\n':
			_, _ = c.reader.Discard(n) // they are in the buffer
			return pmi.Parse(line)
		}
	}
}
