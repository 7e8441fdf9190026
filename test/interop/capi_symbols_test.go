//go:build interop

package interop

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/promise"
)

// exportedFunctions returns those of a library with their versions.
func exportedFunctions(t *testing.T, path string) (functions []elf.Symbol) {
	library, err := elf.Open(path)
	rig.Check(t, err)
	rig.CloseAtEnd(t, library)
	symbols, err := library.DynamicSymbols()
	rig.Check(t, err)
	return slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Section == elf.SHN_UNDEF })
}

// Only Darter's own libraries call into libdarter-core.so, so that promises nothing.
func TestPromisedSymbols(t *testing.T) {
	var lines []string
	for _, library := range []string{"libdat.so.1", "libdat2.so.2", "libdarter-dat.so", "libdarter-verbs.so"} {
		for _, function := range exportedFunctions(t, filepath.Join(builtCAPI(t), "lib", library)) {
			lines = append(lines, fmt.Sprintf("%s %s %s", library, function.Name, cmp.Or(function.Version, "unversioned")))
		}
	}
	promise.Keep(t, "symbols.txt", lines)
}

func TestPromisedExports(t *testing.T) {
	const objdump = "x86_64-w64-mingw32-objdump"
	needTools(t, objdump)
	_, table, _ := strings.Cut(outputOf(t, exec.Command(objdump, "-p", filepath.Join(builtND(t), "darter-nd.dll"))), "[Ordinal/Name Pointer] Table")
	table, _, _ = strings.Cut(table, "\n\n")
	var lines []string
	for _, export := range regexp.MustCompile(`(?m)^\t\[.* (\S+)$`).FindAllStringSubmatch(table, -1) {
		lines = append(lines, "darter-nd.dll "+export[1])
	}
	promise.Keep(t, "exports.txt", lines)
}
