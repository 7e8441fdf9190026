package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const (
	// sampleTime is how long either contender is timed for.
	sampleTime = "200ms"
	// sampleLimit bounds its whole run.
	sampleLimit = 30 * time.Second
)

type darter struct {
	program string
	cores   cores
}

// build builds a command of the repository that this module lies in, whose
// directory is source, and returns its path in dir.
func build(ctx context.Context, source, dir string) (string, error) {
	program := filepath.Join(dir, filepath.Base(source))
	cmd := exec.CommandContext(ctx, "go", "build", "-C", source, "-o", program)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(cmd); err != nil {
		return "", fmt.Errorf("build %s (run this as go run -C bench .): %w", filepath.Base(source), err)
	}
	return program, nil
}

func (d darter) sample(ctx context.Context, g goal) (float64, error) {
	return measure(ctx, g, d.program, "bench", "--json", "--duration", sampleTime, "--cpus", d.cores.String(),
		"--transport", g.Transport, "--op", g.Op, "--mode", g.Mode, "--size", strconv.Itoa(g.Size),
		"--blocks", strconv.Itoa(g.Blocks), "--window", strconv.Itoa(g.Window), "--memory", g.Memory)
}

// contiguous samples a plain put of the goal's size.
func (d darter) contiguous(ctx context.Context, g goal) (float64, error) {
	g.Op, g.Blocks = "put", 1
	return d.sample(ctx, g)
}

// measure runs a program that reports as darter bench --json does.
func measure(ctx context.Context, g goal, program string, args ...string) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	if g.SocketBuffer != 0 {
		cmd.Env = append(os.Environ(), "DARTER_ROCE_BUFFER="+strconv.Itoa(g.SocketBuffer))
	}
	line, err := output(cmd)
	if err != nil {
		return 0, err
	}
	return parseResult(line, g.Mode)
}

func parseResult(line []byte, mode string) (float64, error) {
	var result struct {
		Latency  float64 `json:"latency_us"`
		Rate     float64 `json:"msgs_per_s"`
		Verified bool    `json:"verified"`
	}
	if err := json.Unmarshal(line, &result); err != nil {
		return 0, fmt.Errorf("read the result: %w", err)
	}
	if !result.Verified {
		return 0, errors.New("the bytes weren't verified")
	}
	return reading{result.Latency, result.Rate}.figure(mode)
}

// A reading is what one run of either contender reports.
type reading struct{ microseconds, perSecond float64 }

func (r reading) figure(mode string) (float64, error) {
	figure := r.perSecond
	if mode == latency {
		figure = r.microseconds
	}
	if figure <= 0 {
		return 0, fmt.Errorf("the %s was reported as %v", mode, figure)
	}
	return figure, nil
}

// output runs cmd. Its error quotes what the program complained of.
func output(cmd *exec.Cmd) ([]byte, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %q", filepath.Base(cmd.Path), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return out, nil
}
