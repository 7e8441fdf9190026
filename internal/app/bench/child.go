package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"time"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A child is a responder whose control connection is its standard input and
// output. It needs no port, and it ends when its parent does, however that ends.
type child struct{ cmd *exec.Cmd }

// pipes joins the two directions of a control connection.
type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }

// Spawn starts this program again with args, which must make it call
// [ServeParent], and returns a session with it. That lasts no longer than ctx.
func Spawn(ctx context.Context, args ...string) (*Session, error) {
	s, err := spawn(ctx, args)
	if err != nil {
		return nil, fmt.Errorf("start the second process: %w", err)
	}
	return s, nil
}

func spawn(ctx context.Context, args []string) (*Session, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	dieWithParent(cmd)
	var conn pipes
	if conn.WriteCloser, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if conn.ReadCloser, err = cmd.StdoutPipe(); err != nil {
		return nil, errors.Join(err, conn.WriteCloser.Close())
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Session{control: newControl(ctx, conn), peer: loopback, release: child{cmd}.stop}
	if err := s.greet(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// stop waits for a healthy child to leave by itself, and kills any other.
func (c child) stop(healthy bool) error {
	if !healthy {
		_ = c.cmd.Process.Kill()
		_ = c.cmd.Wait() // the session has reported what went wrong
		return nil
	}
	overdue := time.AfterFunc(patience, func() { _ = c.cmd.Process.Kill() })
	defer overdue.Stop()
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("the second process: %w", err)
	}
	return nil
}

// ServeParent is the responder in a process that [Spawn] started. It takes over
// standard input and output, and returns when the parent closes them or dies. The
// parent has been told of any error.
func ServeParent(ctx context.Context) error {
	c := newControl(ctx, pipes{os.Stdin, os.Stdout})
	defer c.close()
	_, err := c.await(kindHello)
	if err == nil {
		err = respond(c, loopback, nil)
	}
	if err != nil {
		c.fail(err)
	}
	return err
}
