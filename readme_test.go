package darter_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestProgramInREADME(t *testing.T) {
	rig.NeedLinux(t, "shm")
	readme, err := os.ReadFile("README.md")
	rig.Check(t, err)
	found := regexp.MustCompile("(?s)```go\n(.*?// prints: ([^\n]*\n).*?)```").FindSubmatch(readme)
	if found == nil {
		t.Fatal("the README has no program that says what it prints")
	}
	program := filepath.Join(t.TempDir(), "main.go")
	rig.Check(t, os.WriteFile(program, found[1], 0o600))
	run := exec.CommandContext(t.Context(), "go", "run", program)
	run.Env = append(os.Environ(), "DARTER_TRANSPORT=", "DARTER_SECRET_FILE=", "DARTER_LOG=")
	if output, err := run.CombinedOutput(); err != nil || string(output) != string(found[2]) {
		t.Fatalf("it printed %q and ended with %v, but should print %q", output, err, found[2])
	}
}
