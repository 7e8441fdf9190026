package darter_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestAdapterOnAnotherNetworkThanThePort(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		at := func(host string) darter.Options {
			return afar(t, "", mimic{Wire: "iwarp", Addr: netip.MustParseAddr(host)}.Open(t))
		}
		ctx, target := rig.Context(t), open(t, at("127.0.0.2"))
		ln, err := target.Listen(":0")
		rig.Check(t, err)
		for _, c := range [][3]string{{"127.0.0.2", "ibverbs ibverbs", ""}, {"127.0.0.3", "iwarp iwarp", "doesn't reach from the dialer to 127.0.0.2"}} {
			a, err := open(t, at(c[0])).Dial(ctx, fmt.Sprint("127.0.0.1:", ln.Addr().Port()))
			rig.Check(t, err)
			b, err := ln.Accept(ctx)
			rig.Check(t, err)
			wantRoute(t, end{Peer: a}, end{Peer: b}, c[1], c[2])
		}
	})
}

func TestStreamOfAKilledPeerHasNoEOF(t *testing.T) {
	want := rig.Pattern(7, 50<<10)
	test := func(t *testing.T, options darter.Options) {
		options.Timeout = 4 * time.Second // on RoCE it takes a ping to find out, after a quarter of this
		writer := rig.Declare(t, "writer", func(parent *rig.Pipe) {
			rig.UseSparePort(t)
			conn, err := open(t, options).DialStream(rig.Context(t), rig.Hear[string](parent))
			rig.Check(t, err)
			_, err = conn.Write(want)
			rig.Check(t, err)
			parent.Linger()
		})
		ln, child := listenForStreams(t, options), writer.Start()
		rig.Tell(child.Pipe, ln.Addr().String())
		conn, err := ln.Accept()
		rig.Check(t, err)
		got := make([]byte, len(want))
		_, err = io.ReadFull(conn, got)
		rig.Check(t, err)
		same(t, got, want)
		child.Kill()
		for range 2 {
			_, err = conn.Read(got)
			if isOpError(t, err, "read", darter.ErrDisconnected); errors.Is(err, io.EOF) || os.IsTimeout(err) {
				t.Fatalf("the error passes for an orderly end, or for a deadline: %v", err)
			}
		}
		rig.Check(t, conn.Close())
	}
	onEveryPath(t, test)
	insideTLS(t, test)
}

func TestTargetMakesNoCalls(t *testing.T) {
	const size = 1 << 20
	test := func(t *testing.T, options darter.Options) {
		sleeper := rig.Declare(t, "sleeper", func(parent *rig.Pipe) {
			target := end{node: open(t, options)}
			ln, err := target.node.Listen(anyPort(t))
			rig.Check(t, err)
			rig.Tell(parent, ln.Addr().String())
			_, err = ln.Accept(rig.Context(t))
			rig.Check(t, err)
			for _, allocated := range []bool{false, true} {
				text, err := target.grant(t, target.buffer(t, size, allocated), everyRight).Key().MarshalText()
				rig.Check(t, err)
				rig.Tell(parent, string(text))
			}
			parent.Linger()
		})
		ctx, child := rig.Context(t), sleeper.Start()
		p, err := open(t, options).Dial(ctx, rig.Hear[string](child.Pipe))
		rig.Check(t, err)
		for _, text := range []string{rig.Hear[string](child.Pipe), rig.Hear[string](child.Pipe)} {
			var key darter.Key
			want, got := rig.Pattern(5, size), make([]byte, size)
			rig.Check(t, key.UnmarshalText([]byte(text)))
			rig.Check(t, p.Put(ctx, key.At(0), want))
			old, err := p.FetchAdd(ctx, key.At(0), 1)
			rig.Check(t, err, p.Get(ctx, got, key.At(0)))
			binary.NativeEndian.PutUint64(want, old+1)
			same(t, got, want)
		}
	}
	onEveryPath(t, test)
	onAdapters(t, test)
}
