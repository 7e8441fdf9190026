package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// TestMain makes this binary the example itself, when it is started as a rank.
func TestMain(m *testing.M) {
	if os.Getenv("RING_TEST_RANK") != "" {
		main()
		return
	}
	m.Run()
}

func TestFourRanks(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	env := append(os.Environ(), "RING_TEST_RANK=yes", "GORACE=atexit_sleep_ms=0", "WORLD_SIZE=4",
		fmt.Sprint("MASTER_ADDR=127.0.2.", 1+rand.IntN(254)), fmt.Sprint("MASTER_PORT=", 10_000+rand.IntN(20_000)))
	outputs := make(chan string)
	for rank := range 4 {
		cmd := exec.CommandContext(ctx, os.Args[0])
		cmd.Env = append([]string{fmt.Sprint("RANK=", rank)}, env...)
		go func() {
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Errorf("rank %d: %v", rank, err)
			}
			outputs <- string(output)
		}()
	}
	var all strings.Builder
	for range 4 {
		all.WriteString(<-outputs)
	}
	if all.String() != "the ranks from 0 to 3 add up to 6\n" {
		t.Errorf("they printed %q", &all)
	}
}
