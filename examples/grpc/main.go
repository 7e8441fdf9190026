// Grpc runs a gRPC server and its client over Darter's streams. The two lines that
// differ from gRPC over TCP are the listener and the dialer. Both ends are in this
// process, and meet on loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/darter-rdma/darter"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const maxMessage = 64 << 20

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	server, address, err := serve(node)
	if err != nil {
		return err
	}
	defer server.GracefulStop()
	conn, err := connect(node, address)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	return talk(ctx, out, echoClient{conn})
}

// serve starts a server, and returns its address.
func serve(node *darter.Node) (*grpc.Server, string, error) {
	listener, err := node.ListenStream("127.0.0.1:0") // in place of net.Listen
	if err != nil {
		return nil, "", err
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage))
	server.RegisterService(&echoService, nil)
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Print(err)
		}
	}()
	return server, listener.Addr().String(), nil
}

func connect(node *darter.Node, address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithContextDialer(node.DialStream), // in place of TCP
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)))
}

func talk(ctx context.Context, out io.Writer, echo echoClient) error {
	reply, err := echo.once(ctx, wrapperspb.Bytes([]byte("hello")))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "unary: %q\n", reply.GetValue())

	stream, err := echo.each(ctx)
	if err != nil {
		return err
	}
	for word := range strings.FieldsSeq("one two three") {
		if err := stream.Send(wrapperspb.Bytes([]byte(word))); err != nil {
			return err
		}
		reply, err := stream.Recv()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "stream: %q\n", reply.GetValue())
	}
	return stream.CloseSend()
}
