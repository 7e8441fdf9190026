package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A duet is another project's benchmark, whose client finds its server at a TCP port.
type duet struct {
	name string
	// command returns the server's or the client's.
	command func(_ context.Context, port int, client bool) *exec.Cmd
	cores   cores // of the server and the client
}

// run returns what the client has printed.
func (d duet) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	port, err := freePort()
	if err != nil {
		return "", err
	}
	var complaint strings.Builder
	server := d.command(ctx, port, false)
	server.Stderr = &complaint
	pinning := onCore(d.cores[0], func() { err = server.Start() })
	if err != nil {
		return "", err
	}
	ended := make(chan struct{})
	go func() {
		_ = server.Wait() // it is killed, unless it has finished
		close(ended)
	}()
	defer func() {
		cancel()
		<-ended
	}()
	if pinning != nil {
		return "", pinning
	}
	if listens, err := awaitListener(port, ended); err != nil {
		return "", err
	} else if !listens {
		return "", fmt.Errorf("the server of %s didn't start: %q", d.name, strings.TrimSpace(complaint.String()))
	}
	var out []byte
	pinning = onCore(d.cores[1], func() { out, err = output(d.command(ctx, port, true)) })
	return string(out), errors.Join(err, pinning)
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// awaitListener asks the kernel, because the server accepts one connection only.
func awaitListener(port int, ended <-chan struct{}) (listens bool, _ error) {
	listening := fmt.Sprintf(":%04X 00000000:0000 0A", port)
	for {
		sockets, err := os.ReadFile("/proc/net/tcp")
		if err != nil || strings.Contains(string(sockets), listening) {
			return err == nil, err
		}
		select {
		case <-ended:
			return false, nil
		case <-time.After(5 * time.Millisecond):
		}
	}
}
