//go:build interop

package interop

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

const includesOfDAT = `#include <netinet/in.h>
#include <dat2/udat.h>
#include <dat2/dat_registry.h>
#include <dat2/dat_ib_extensions.h>
`

// notValues matches the macros of Debian's that have no value to compare: guards, annotations, other
// names of functions and types, and two that name something undefined.
var notValues = regexp.MustCompile(`_H_$|^DAT_(API|EXPORT|PROVIDER_(INIT|FINI)_FUNC_NAME|RMR_BIND_COMPLETION_STATUS|` +
	`OS_WAIT_PROXY_AGENT_NULL|IA_FIELD_IA_MAX_DTO_PER_OP|IA_HA_RELATED)$`)

// compiler runs cc on a source, with Debian's headers or with those of flags.
func compiler(t *testing.T, source string, flags ...string) string {
	t.Helper()
	cmd := exec.Command("cc", append(flags, "-x", "c", "-")...)
	cmd.Stdin = strings.NewReader(source)
	return outputOf(t, cmd)
}

func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// TestCHeadersEqualDebians takes every name from Debian's headers. Their types come from the
// compiler's debugging information, and the values of their macros from a program.
func TestCHeadersEqualDebians(t *testing.T) {
	ours := "-I" + filepath.Join(builtCAPI(t), "include")
	if _, err := os.Stat("/usr/include/dat2/udat.h"); err != nil {
		rig.Lacking(t, "the Debian package libdapl-dev", err)
	}
	macros := compiler(t, includesOfDAT, "-E", "-dM")
	source := includesOfDAT
	for _, name := range submatches(`extern DAT_RETURN\s+(dat_\w+)`, compiler(t, includesOfDAT, "-E", "-P")) {
		source += fmt.Sprintf("typedef __typeof__(%s) *DAT_function_%[1]s;\n", name)
	}
	source += "int main(void) {\n"
	for _, name := range submatches(`(?m)^#define (DAT_\w+) `, macros) {
		if !notValues.MatchString(name) {
			source += fmt.Sprintf(`printf(_Generic(%s, char *: "%[1]s=%%s of %%zu bytes\n", default: "%[1]s=%%#lx of %%zu bytes\n"), (long)(%[1]s), sizeof(%[1]s));`+"\n", name)
		}
	}
	source += "}\n"

	want, got := factsOf(t, source), factsOf(t, source, ours)
	if len(want) < 1000 {
		t.Fatalf("only %d facts were found in Debian's headers", len(want))
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] != want[name] {
			t.Errorf("%s is %q, but in Debian's %q", name, got[name], want[name])
		}
	}
	defined := submatches(`(?m)^#define (\w+)`, compiler(t, includesOfDAT, ours, "-E", "-dM"))
	for _, name := range submatches(`(?m)^#define ((?:DAT|dat|max)_\w+)`, macros) {
		if !slices.Contains(defined, name) {
			t.Errorf("the macro %s is missing", name)
		}
	}
	t.Logf("compared %d types, constants and functions", len(want))
}

// factsOf builds and runs a program, and returns what is known of each name of DAT's.
func factsOf(t *testing.T, source string, flags ...string) map[string]string {
	path := filepath.Join(t.TempDir(), "facts")
	compiler(t, source, append(flags, "-w", "-g", "-fno-eliminate-unused-debug-types", "-o", path)...)
	facts := map[string]string{}
	for line := range strings.Lines(outputOf(t, exec.Command(path))) {
		name, value, _ := strings.Cut(line, "=")
		facts[name] = value
	}
	program, err := elf.Open(path)
	rig.Check(t, err)
	rig.CloseAtEnd(t, program)
	data, err := program.DWARF()
	rig.Check(t, err)
	for reader := data.Reader(); ; {
		entry, err := reader.Next()
		if rig.Check(t, err); entry == nil {
			return facts
		}
		switch name, _ := entry.Val(dwarf.AttrName).(string); {
		case !strings.HasPrefix(strings.ToUpper(name), "DAT_") && !strings.HasPrefix(name, "DCNT_"):
		case entry.Tag == dwarf.TagEnumerator:
			facts[name] = fmt.Sprint(entry.Val(dwarf.AttrConstValue))
		case entry.Tag == dwarf.TagTypedef, entry.Tag == dwarf.TagStructType, entry.Tag == dwarf.TagUnionType, entry.Tag == dwarf.TagEnumerationType:
			kind, err := data.Type(entry.Offset)
			rig.Check(t, err)
			facts[name] = shapeOf(kind, true)
		}
	}
}

// shapeOf describes all of a type that the ABI depends on. A named structure inside it is described under its own name.
func shapeOf(kind dwarf.Type, outermost bool) string {
	switch kind := kind.(type) {
	case *dwarf.TypedefType:
		return shapeOf(kind.Type, false)
	case *dwarf.QualType:
		return shapeOf(kind.Type, false)
	case *dwarf.PtrType:
		return "*" + shapeOf(kind.Type, false)
	case *dwarf.ArrayType:
		return fmt.Sprintf("[%d]%s", kind.Count, shapeOf(kind.Type, false))
	case *dwarf.EnumType:
		return fmt.Sprintf("enum %s of %d bytes", kind.EnumName, kind.Size())
	case *dwarf.FuncType:
		var parameters []string
		for _, parameter := range kind.ParamType {
			parameters = append(parameters, shapeOf(parameter, false))
		}
		return fmt.Sprintf("func(%s) %s", strings.Join(parameters, ", "), shapeOf(kind.ReturnType, false))
	case *dwarf.StructType:
		shape := fmt.Sprintf("%s %s of %d bytes", kind.Kind, kind.StructName, kind.Size())
		for _, field := range kind.Field {
			if outermost || kind.StructName == "" {
				shape += fmt.Sprintf("; %s %s at %d", field.Name, shapeOf(field.Type, false), field.ByteOffset)
			}
		}
		return shape
	}
	return fmt.Sprint(kind)
}

func TestCHeadersCompileAlone(t *testing.T) {
	include := filepath.Join(builtCAPI(t), "include")
	needTools(t, "c++")
	for _, folder := range []string{"dat", "dat2"} {
		var sources []string
		for _, header := range []string{"udat", "dat", "dat_error", "dat_registry", "udat_redirection", "dat_ib_extensions", "dat_iw_extensions"} {
			if folder == "dat2" || !strings.HasSuffix(header, "_extensions") {
				sources = append(sources, filepath.Join(t.TempDir(), header+".c"))
				rig.Check(t, os.WriteFile(sources[len(sources)-1], fmt.Appendf(nil, "#include <%s/%s.h>\nDAT_RETURN status;\n", folder, header), 0o644))
			}
		}
		for _, language := range []string{"cc -std=c99", "c++ -std=c++11 -x c++"} {
			args := slices.Concat(strings.Fields(language+" -fsyntax-only -Wall -Wextra -pedantic -Werror"), []string{"-I" + include}, sources)
			outputOf(t, exec.Command(args[0], args[1:]...))
		}
	}
}
