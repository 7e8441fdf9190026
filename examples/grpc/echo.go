package main

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// This file stands in for generated code, and knows nothing of Darter:
//
//	service Echo {
//	  rpc Once(google.protobuf.BytesValue) returns (google.protobuf.BytesValue);
//	  rpc Each(stream google.protobuf.BytesValue) returns (stream google.protobuf.BytesValue);
//	}

type message = wrapperspb.BytesValue

var echoService = grpc.ServiceDesc{
	ServiceName: "example.Echo",
	Methods:     []grpc.MethodDesc{{MethodName: "Once", Handler: echoOnce}},
	Streams:     []grpc.StreamDesc{{StreamName: "Each", Handler: echoEach, ClientStreams: true, ServerStreams: true}},
}

// echoOnce ignores the interceptor, since this server has none.
func echoOnce(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC sets the order
	m := new(message)
	return m, decode(m)
}

func echoEach(_ any, stream grpc.ServerStream) error {
	for {
		m := new(message)
		err := stream.RecvMsg(m)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := stream.SendMsg(m); err != nil {
			return err
		}
	}
}

type echoClient struct{ conn *grpc.ClientConn }

func (c echoClient) once(ctx context.Context, m *message) (*message, error) {
	reply := new(message)
	return reply, c.conn.Invoke(ctx, "/example.Echo/Once", m, reply)
}

func (c echoClient) each(ctx context.Context) (grpc.BidiStreamingClient[message, message], error) {
	stream, err := c.conn.NewStream(ctx, &echoService.Streams[0], "/example.Echo/Each")
	if err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[message, message]{ClientStream: stream}, nil
}
