package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// controlScheme keeps control streams on TCP, which pins and maps no memory, and reports a
// killed rank at once.
const controlScheme = "iwarp://"

// A line is a control stream. One goroutine at a time receives, and any may send.
type line struct {
	conn  net.Conn
	ranks int
}

// send reports no error: a broken line shows when it is read, after the other end's last words.
func (l line) send(f roster.Frame) { _, _ = l.conn.Write(f.Append(nil)) }

func (l line) say(kind roster.Kind) { l.send(roster.Frame{Kind: kind}) }

// close reports no error either, since what mattered has been answered.
func (l line) close() { _ = l.conn.Close() }

// refuse tells the other end why an exchange ends.
func (l line) refuse(err error) { l.send(roster.Frame{Kind: roster.Refusal, Body: explanation(err)}) }

func (l line) report(failure *RankError) {
	l.send(roster.Frame{Kind: roster.Failure, Rank: failure.Rank, Body: explanation(failure.Err)})
}

var errHungUp = fmt.Errorf("%w: it has hung up", darter.ErrDisconnected)

// receive returns the next frame, which must be of one of the kinds. A refusal is a *refusal, and
// news of the job's failure a *RankError. After an error, the line can only be written and closed.
func (l line) receive(ctx context.Context, kinds ...roster.Kind) (roster.Frame, error) {
	stop := context.AfterFunc(ctx, func() { _ = l.conn.SetReadDeadline(time.Now()) }) // which never fails
	f, err := l.read()
	if detailed, ok := errors.AsType[*net.OpError](err); ok {
		err = detailed.Err // which names the peer too
	}
	switch {
	case !stop():
		return f, context.Cause(ctx)
	case errors.Is(err, io.EOF):
		return f, errHungUp
	case err != nil:
		return f, err
	case f.Kind == roster.Refusal:
		return f, &refusal{printable.Line(string(f.Body))}
	case f.Kind == roster.Failure && f.Rank < l.ranks:
		return f, &RankError{f.Rank, errors.New(printable.Line(string(f.Body)))}
	}
	for _, kind := range kinds {
		if f.Kind == kind {
			return f, nil
		}
	}
	return f, errOutOfTurn(f)
}

func errOutOfTurn(f roster.Frame) error {
	return fmt.Errorf("%w: it sent a frame of kind %d for rank %d out of turn", darter.ErrProtocol, f.Kind, f.Rank)
}

func (l line) read() (roster.Frame, error) {
	var header [roster.HeaderSize]byte
	if _, err := io.ReadFull(l.conn, header[:]); err != nil {
		return roster.Frame{}, err
	}
	f, length, err := roster.ParseHeader(&header, l.ranks)
	if errors.Is(err, roster.ErrVersion) {
		return f, fmt.Errorf("%w: %w", darter.ErrVersion, err)
	} else if err != nil {
		return f, fmt.Errorf("%w: %w", darter.ErrProtocol, err)
	}
	f.Body = make([]byte, length)
	_, err = io.ReadFull(l.conn, f.Body)
	return f, err
}

// blame returns err if that is news of the job's failure, and otherwise lays it on a rank.
func blame(rank int, err error) *RankError {
	if failure, ok := errors.AsType[*RankError](err); ok {
		return failure
	}
	return &RankError{rank, err}
}
