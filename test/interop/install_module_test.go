//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// The module is the last commit, under a tag. Git takes a local folder for its home, and the
// other modules come from Go's cache, so nothing is fetched.
func TestInstallModule(t *testing.T) {
	needThorough(t)
	needTools(t, "git")
	const module, tag = "github.com/darter-rdma/darter", "v1.99.0"
	folder := t.TempDir()
	origin, user := filepath.Join(folder, "origin.git"), filepath.Join(folder, "user")
	outputOf(t, exec.Command("git", "clone", "--bare", "--no-tags", "../..", origin))
	outputOf(t, exec.Command("git", "-C", origin, "tag", "--no-sign", tag))
	outputOf(t, exec.Command("go", "mod", "download"))
	cache := strings.TrimSpace(outputOf(t, exec.Command("go", "env", "GOMODCACHE")))
	rig.Check(t, os.Mkdir(user, 0o755))
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = user, append(os.Environ(),
			"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
			"GOPRIVATE="+module, "GOPROXY=file://"+cache+"/cache/download", "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath",
			"GOMODCACHE="+filepath.Join(folder, "modules"), "GOBIN="+folder, "CGO_ENABLED=0")
		return outputOf(t, cmd)
	}

	run("go", "install", module+"/cmd/darter@latest")
	darter := filepath.Join(folder, "darter")
	rig.WantText(t, run(darter, "--version"), "darter "+tag+" go")
	rig.WantText(t, run(darter, "bench", "--transport", "shm,iwarp", "--op", "tag,put", "--duration", "5ms"), "shm", "iwarp")

	readme, err := os.ReadFile("../../README.md")
	rig.Check(t, err)
	program := regexp.MustCompile("(?s)```go\n(.*?// prints: ([^\n]*\n).*?)```").FindSubmatch(readme)
	if program == nil {
		t.Fatal("the README has no program that says what it prints")
	}
	rig.Check(t, os.WriteFile(filepath.Join(user, "main.go"), program[1], 0o644))
	run("go", "mod", "init", "example.com/user")
	run("go", "get", module)
	rig.WantText(t, run("go", "run", "."), string(program[2]))
}
