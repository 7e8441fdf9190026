package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// The responder writes lines to its standard output: its address, and then for
// each round "ready" and, once it has verified its bytes, its count. It lives
// until its standard input closes.

// A child is the responder, as the initiator sees it.
type child struct {
	cmd    *exec.Cmd
	input  io.Closer
	output io.Reader
}

func startChild(args []string) (c child, err error) {
	program, err := os.Executable()
	if err != nil {
		return c, err
	}
	c.cmd = exec.Command(program, append(args, "--respond")...)
	c.cmd.Stderr = os.Stderr
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return c, err
	}
	if c.output, err = c.cmd.StdoutPipe(); err != nil {
		return c, err
	}
	return c, c.cmd.Start()
}

func (c child) stop() error { return errors.Join(c.input.Close(), c.cmd.Wait()) }

func hear[T string | int](c child, value *T) error {
	if _, err := fmt.Fscanln(c.output, value); err != nil {
		return fmt.Errorf("the responder failed: %w", err)
	}
	return nil
}

func initiate(s spec, c contender, args []string) (_ result, err error) {
	var responder child
	var address string
	if c.respond != nil {
		if responder, err = startChild(args); err != nil {
			return result{}, err
		}
		defer func() { err = errors.Join(err, responder.stop()) }()
		if err := hear(responder, &address); err != nil {
			return result{}, err
		}
	}
	// Only now, or the child would inherit this process's CPU.
	if err := s.settle(0); err != nil {
		return result{}, err
	}
	own, err := c.initiate(s, address)
	if err != nil {
		return result{}, err
	}
	var t tally
	for _, r := range s.rounds() {
		own.prepare(r)
		if c.respond == nil {
			t, err = own.play(r)
		} else {
			t, err = responder.playAgainst(own, r)
		}
		if err == nil {
			err = own.verify(r)
		}
		if err != nil {
			return result{}, err
		}
	}
	last := t.result()
	last.Verified = true
	return last, nil
}

func (c child) playAgainst(own side, r round) (tally, error) {
	if err := hear(c, new(string)); err != nil {
		return tally{}, err
	}
	t, err := own.play(r)
	if err != nil {
		return tally{}, err
	}
	var arrived int
	if err := hear(c, &arrived); err != nil {
		return tally{}, err
	}
	if arrived != t.count {
		return tally{}, fmt.Errorf("%w: %d messages were sent, but %d arrived", errMismatch, t.count, arrived)
	}
	return t, nil
}

func respond(s spec, c contender) error {
	if c.respond == nil {
		return fmt.Errorf("%s has no responder; leave out --respond", s.with)
	}
	ended := make(chan error, 2)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	go func() {
		if err := serve(s, c); err != nil {
			ended <- err
		}
	}()
	return <-ended
}

func serve(s spec, c contender) error {
	if err := s.settle(1); err != nil {
		return err
	}
	own, err := c.respond(s, func(address string) { fmt.Println(address) })
	if err != nil {
		return err
	}
	for _, r := range s.rounds() {
		own.prepare(r)
		fmt.Println("ready")
		t, err := own.play(r)
		if err != nil {
			return err
		}
		if err := own.verify(r); err != nil {
			return err
		}
		fmt.Println(t.count)
	}
	return nil
}
