package netlab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"
)

// A Transfer is the result of a run of iperf3.
type Transfer struct {
	// Bytes were received in so many Seconds.
	Bytes, Seconds float64
	Retransmits    int
	// CPU is the time that both of its ends have used.
	CPU time.Duration
}

// Iperf runs iperf3 with those flags against a server at an address of another host.
func (h *Host) Iperf(ctx context.Context, other *Host, address string, flags ...string) (Transfer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := exec.CommandContext(ctx, "iperf3", "--server", "--one-off", "--forceflush", "--interval", "0", "--bind", address)
	if _, _, err := other.Serve(server, "listening"); err != nil {
		return Transfer{}, err
	}
	client := exec.CommandContext(ctx, "iperf3", append([]string{"--json", "--interval", "0", "--client", address}, flags...)...)
	output, err := h.Run(client)
	var report struct {
		Error string
		End   struct {
			Sent     struct{ Retransmits int }        `json:"sum_sent"`
			Received struct{ Bytes, Seconds float64 } `json:"sum_received"`
		}
	}
	if err == nil {
		if err = json.Unmarshal([]byte(output), &report); report.Error != "" {
			err = fmt.Errorf("iperf3: %s", report.Error)
		}
	}
	if err != nil {
		cancel()
	}
	if err = errors.Join(err, server.Wait()); err != nil {
		return Transfer{}, err
	}
	end := &report.End
	return Transfer{end.Received.Bytes, end.Received.Seconds, end.Sent.Retransmits, CPU(client) + CPU(server)}, nil
}

// CPU returns the time that a program has used, once it has ended.
func CPU(cmd *exec.Cmd) time.Duration {
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}
