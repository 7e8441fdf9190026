package main

import (
	"context"
	"net"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
)

// gRPC allocates for every message, and with so small a heap would spend much of
// its time in the collector.
const grpcGCPercent = 1600

// rawCodec passes the bytes of a [streamLane] through, so that gRPC encodes nothing.
type rawCodec struct{}

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.(*streamLane).buf)}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	l := v.(*streamLane)
	l.length = data.Len()
	data.CopyTo(l.buf)
	return nil
}

// A streamLane is one stream of a gRPC connection, and stands for its next message.
type streamLane struct {
	stream interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
	buf    []byte
	length int
}

func (l *streamLane) send(buf []byte) error {
	l.buf = buf
	return l.stream.SendMsg(l)
}

func (l *streamLane) receive(buf []byte) (int, error) {
	l.buf = buf
	err := l.stream.RecvMsg(l)
	return l.length, err
}

// grpcSockets returns the fastest sockets that reach as far as the transport does.
func (s spec) grpcSockets() sockets {
	if s.transport == "shm" {
		return unixSockets
	}
	return tcpSockets
}

func initiateGRPCCrowd(s spec, address string) (side, error) {
	debug.SetGCPercent(grpcGCPercent)
	client, err := grpc.NewClient("passthrough:///responder",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return s.grpcSockets().dial(s, address) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDisableRetry(), // or each stream keeps its first messages
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{})))
	if err != nil {
		return nil, err
	}
	var lanes []lane
	for range crowdSize {
		stream, err := client.NewStream(context.Background(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/trial.Crowd/Lane")
		if err != nil {
			return nil, err
		}
		// The responder's header says that it has this lane, so both number them alike.
		if _, err := stream.Header(); err != nil {
			return nil, err
		}
		lanes = append(lanes, &streamLane{stream: stream})
	}
	return newCrowd(s, lanes), nil
}

func respondToGRPCCrowd(s spec, announce func(string)) (side, error) {
	debug.SetGCPercent(grpcGCPercent)
	listener, err := s.grpcSockets().listen(s)
	if err != nil {
		return nil, err
	}
	opened := make(chan grpc.ServerStream)
	server := grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			opened <- stream
			<-stream.Context().Done()
			return nil
		}))
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	announce(listener.Addr().String())

	var lanes []lane
	for range crowdSize {
		select {
		case stream := <-opened:
			if err := stream.SendHeader(nil); err != nil {
				return nil, err
			}
			lanes = append(lanes, &streamLane{stream: stream})
		case err := <-stopped:
			return nil, err
		}
	}
	return newCrowd(s, lanes), nil
}
