package iwarp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// End finishes the frames in the outbox, so that the stream ends between two, and
// after a fault adds a Terminate.
func (c *conn) End(cause error) soft.Farewell {
	c.ended = true
	c.tellReady(false)
	if c.broken != nil {
		// TCP's end follows the backlog by itself, but TLS's closing record needs room.
		return soft.Farewell{Settled: !c.socket.Encrypted() || c.socket.Delivered()}
	}
	written, committed := c.out.written, c.socket.Committed()
	c.out.consume(committed)
	last, whole := c.out.remainder(&c.qp.Memory)
	farewell := soft.Farewell{Last: last}
	fault, _ := errors.AsType[*verbs.QPError](cause)
	if c.starved && fault != nil && fault.Status == verbs.StatusReceiverNotReady {
		c.blame(rdmap.NoBuffer, &c.in.frame)
	}
	if cause == nil {
		promised := max(c.qp.Send.Retired(), c.promised)
		farewell.Promised, farewell.Spare = promised > 0, int(written-promised)
		if c.socket.Encrypted() { // the last promised byte needs the rest of its record
			farewell.Spare = max(farewell.Spare-sys.RecordSize, 0)
		}
		farewell.Confirm = c.in.confirmation()
	} else if whole && !c.muted {
		farewell.Last = append(farewell.Last, terminateFrame(&c.termination, c.out.crc)...)
	}
	// A peer that has been silent for the whole timeout isn't worth waiting for again.
	silent := fault != nil && fault.Status == verbs.StatusRetryExceeded
	farewell.Settled = silent || !c.awaitsEnd && len(farewell.Last)+committed == 0 && c.socket.Delivered()
	return farewell
}

// confirmation returns what reads the rest of the stream. A peer that has taken
// everything ends it without a Terminate or a reset.
func (in *inbox) confirmation() func(io.Reader) error {
	buffered, unfinished := bytes.Clone(in.buffer[in.start:in.end]), 0
	if f := &in.frame; in.active {
		unfinished = f.length - in.placed + mpa.TrailerSize(f.header.Size()+f.length)
	}
	return func(socket io.Reader) error {
		fault, err := findTerminate(bufio.NewReader(io.MultiReader(bytes.NewReader(buffered), socket)), unfinished)
		switch {
		case fault != nil:
			return fault
		case errors.Is(err, io.EOF):
			return nil
		case sys.PeerGone(err):
			return &verbs.QPError{Status: verbs.StatusRemoteOperation, Reason: "the peer reset the connection before it had read everything"}
		case errors.Is(err, os.ErrDeadlineExceeded):
			return err
		}
		return &verbs.QPError{Status: verbs.StatusRetryExceeded, Reason: "the connection failed before the peer confirmed: " + err.Error()}
	}
}

// findTerminate skips so many bytes, and then frames to the end of the input. It returns
// the first Terminate among them, if any, and the error that ended the input.
func findTerminate(input *bufio.Reader, skip int) (fault *verbs.QPError, _ error) {
	const head = mpa.LengthSize + ddp.UntaggedSize // no frame is shorter
	for {
		if _, err := input.Discard(skip); err != nil {
			return fault, err
		}
		b, err := input.Peek(head)
		if err != nil {
			return fault, err
		}
		ulpdu := mpa.Length(b)
		skip = mpa.FrameSize(ulpdu)
		var h ddp.Header
		if h.Parse(b[mpa.LengthSize:]) != nil || h.Tagged || fault != nil {
			continue
		}
		if opcode, err := rdmap.ParseControl(h.Control); err != nil || opcode != rdmap.Terminate {
			continue
		}
		var t rdmap.Termination
		if b, err = input.Peek(min(mpa.LengthSize+ulpdu, head+rdmap.MaxTerminationSize)); err != nil {
			return fault, err
		}
		_ = t.Parse(b[min(head, len(b)):]) // one without a cause still refuses
		fault = terminationError(&t)
	}
}
