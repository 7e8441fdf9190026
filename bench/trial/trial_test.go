//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// With roleVariable set, the test's program is the trial. Its value may name a fault.
const roleVariable = "TRIAL_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		m.Run()
		return
	}
	for name, c := range contenders {
		sound := c.initiate
		c.initiate = func(s spec, address string) (side, error) {
			own, err := sound(s, address)
			return faulty{own, role}, err
		}
		contenders[name] = c
	}
	main()
}

// A faulty side is an initiator that sends the wrong bytes, or miscounts.
type faulty struct {
	side
	fault string
}

func (f faulty) prepare(r round) {
	if f.fault == "bytes" {
		r.filling += 2
	}
	f.side.prepare(r)
}

func (f faulty) play(r round) (tally, error) {
	t, err := f.side.play(r)
	if f.fault == "count" {
		t.count++
	}
	return t, err
}

func runTrial(t *testing.T, role, args string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], strings.Fields("--duration 4ms "+args)...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestEveryContenderVerifies(t *testing.T) {
	for name := range contenders {
		variants := []string{"--transport shm --size 8 --procs 1", "--transport iwarp --size 20001"}
		switch name[0] {
		case "stream":
			variants = append(variants, "--mode latency --size 1", "--mode latency --transport iwarp --size 70001")
		case "strided":
			variants = []string{"--transport shm --size 8 --window 1", "--transport iwarp --size 20008 --window 1000"}
		case "pool", "shards":
			variants = []string{"--transport shm --size 8 --procs 1", "--transport iwarp --size 1021"}
		case "pingpong":
			variants = []string{"--mode latency", "--mode latency --transport iwarp --size 20001", "--mode latency --transport roce"}
		case "object":
			variants = []string{"--size 64", "--size 2097152", "--transport iwarp --size 2097216", "--size 2097152 --memory heap"}
		}
		for _, variant := range variants {
			args := fmt.Sprintf("--op %s --with %s %s", name[0], name[1], variant)
			out, err := runTrial(t, "sound", args)
			var got result
			if err == nil {
				err = json.Unmarshal([]byte(out), &got)
			}
			if timed := strings.Contains(variant, latency); err != nil || !got.Verified || (got.Latency > 0) != timed || (got.Rate > 0) == timed {
				t.Errorf("%s: %v: %s", args, err, out)
			}
		}
	}
}

func TestFaultsFailTheTrial(t *testing.T) {
	for name, c := range contenders {
		for _, fault := range []string{"bytes", "count"} {
			if fault == "count" && c.respond == nil {
				continue // there is no second count
			}
			out, err := runTrial(t, fault, fmt.Sprintf("--op %s --with %s --size 64", name[0], name[1]))
			if err == nil || !strings.Contains(out, errMismatch.Error()) || strings.Contains(out, `"verified"`) {
				t.Errorf("%v with wrong %s: %v: %s", name, fault, err, out)
			}
		}
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--op crowd --with tcp":    `no "crowd" with "tcp"`,
		"--op cold --mode latency": "use rate",
		"--transport pigeon":       "use shm or iwarp",
		"--size 0":                 "from 1 to",
		"--op strided --size 12":   "a multiple of 8",
		"--op object --size 100":   "a multiple of 64",
		"--window 0":               "from 1 to",
		"--memory stack":           "alloc or heap",
		"--duration 1h":            "at most 1m",
		"--cpus 0,1,2":             "two CPUs",
		"--procs 0":                "from 1 to",
	} {
		if out, err := runTrial(t, "sound", args); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: %v: %s", args, err, out)
		}
	}
}
