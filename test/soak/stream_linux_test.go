package soak

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A stream has a connection of its own, so its errors are reported apart, and leave the lane running. Its first
// byte is the dialler's number, and the listener echoes the rest.

// stream has each end dial the other.
func (s *step) stream() error {
	content := rig.Pattern(s.own.Uint64(), s.size())
	i := incident{Partner: s.partner, Connection: span{From: now()}}
	ctx, cancel := context.WithTimeout(s.ended, rig.Patience)
	defer cancel()
	conn, err := s.node.DialStream(ctx, address(s.Over, s.partner, streamPort))
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil:
		i.Dialling = true
		s.report(i, s, err, dialErrors...)
	default:
		if err := cmp.Or(s.echo(conn.(*darter.Stream), content), conn.Close()); err != nil {
			s.report(i, s, err, darter.ErrDisconnected, darter.ErrTimeout)
		}
	}
	if err := s.signal(); err != nil {
		return err
	}
	return s.awaitSignal()
}

func (s *step) echo(stream *darter.Stream, content []byte) error {
	written, most := make(chan error), 1+len(content)>>s.own.IntN(6)
	go func() {
		_, err := stream.Write([]byte{byte(s.Number)})
		for rest := content; len(rest) > 0 && err == nil; {
			var n int
			n, err = stream.Write(rest[:min(len(rest), 1+s.own.IntN(most))])
			rest = rest[n:]
		}
		if err == nil {
			err = stream.CloseWrite()
		}
		written <- err
	}()
	got, err := io.ReadAll(stream)
	// What came before an error must be right too.
	err = cmp.Or(<-written, err)
	if s.compare("the echo", got, content[:min(len(got), len(content))]); err == nil {
		s.compare("the echo", got[len(got):], content[len(got):])
	}
	return err
}

func (m *member) acceptStreams(ln net.Listener) {
	for {
		conn, err := ln.Accept()
		if err != nil {
			m.report(incident{}, "accept a stream", err)
			return
		}
		release := m.occupy()
		m.workers.Go(func() {
			defer release()
			i, first := incident{Partner: unknown, Connection: span{From: now() - silence}, Dialling: true}, []byte{0}
			_, err := conn.Read(first)
			if err == nil {
				i.Partner, i.Dialling = int(first[0]), false
				_, err = io.Copy(conn, conn)
			}
			if err := cmp.Or(err, conn.Close()); err != nil {
				m.report(i, "echo a stream", err, darter.ErrDisconnected, darter.ErrTimeout)
			}
		})
	}
}
