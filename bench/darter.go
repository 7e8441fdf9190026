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

// sampleLimit bounds a run of either contender, which is sized to take 0.2 s.
const sampleLimit = 30 * time.Second

type darter struct {
	program string
	cores   cores
}

// buildDarter builds the command of the repository that this module lies in.
func buildDarter(ctx context.Context, dir string, on cores) (darter, error) {
	program := filepath.Join(dir, "darter")
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", program, "./cmd/darter")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(build); err != nil {
		return darter{}, fmt.Errorf("build darter (run this as go run -C bench .): %w", err)
	}
	return darter{program, on}, nil
}

func (d darter) sample(ctx context.Context, g goal) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	line, err := output(exec.CommandContext(ctx, d.program, "bench", "--json", "--duration", "200ms",
		"--cpus", fmt.Sprintf("%d,%d", d.cores[0], d.cores[1]), "--transport", g.Transport, "--op", g.Op,
		"--mode", g.Mode, "--size", strconv.Itoa(g.Size), "--window", strconv.Itoa(g.Window)))
	if err != nil {
		return 0, err
	}
	return parseDarter(line, g.Mode)
}

func parseDarter(line []byte, mode string) (float64, error) {
	var result struct {
		Latency  float64 `json:"latency_us"`
		Rate     float64 `json:"msgs_per_s"`
		Verified bool    `json:"verified"`
	}
	if err := json.Unmarshal(line, &result); err != nil {
		return 0, fmt.Errorf("darter's result: %w", err)
	}
	if !result.Verified {
		return 0, errors.New("darter didn't verify its bytes")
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
