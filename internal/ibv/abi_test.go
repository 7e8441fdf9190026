//go:build linux && (amd64 || arm64)

package ibv_test

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

const headers = `#include <stddef.h>
#include <stdio.h>
#include <sys/param.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
`

// A claim is a number that the package takes a C expression to have.
type claim struct{ subject, expression, value string }

// TestABI derives the claims from the package's source, so that none can be forgotten.
func TestABI(t *testing.T) {
	if _, err := runC(t, headers+"int main(void) { return 0; }\n"); err != nil {
		rig.Lacking(t, "gcc, or the headers of libibverbs-dev and librdmacm-dev", err)
	}
	s := loadSource(t)
	structures, constants := s.structureClaims(), s.constantClaims()
	if len(structures) == 0 || len(constants) == 0 {
		t.Fatalf("found %d claims about structures, and %d about constants", len(structures), len(constants))
	}
	claims := slices.Concat(structures, constants)

	var program strings.Builder
	program.WriteString(headers + "int main(void) {\n")
	for _, c := range claims {
		fmt.Fprintf(&program, "\tprintf(\"%%lld\\n\", (long long)(%s));\n", c.expression)
	}
	output, err := runC(t, program.String()+"}\n")
	rig.Check(t, err)
	values := strings.Fields(output)
	if len(values) != len(claims) {
		t.Fatalf("C printed %d values for %d claims", len(values), len(claims))
	}
	for i, c := range claims {
		if values[i] != c.value {
			t.Errorf("%s is %s, but %s is %s", c.subject, c.value, c.expression, values[i])
		}
	}
	t.Logf("compared %d sizes and offsets, and %d constants", len(structures), len(constants))
}

func runC(t *testing.T, text string) (string, error) {
	program := filepath.Join(t.TempDir(), "abi")
	gcc := exec.Command("gcc", "-x", "c", "-o", program, "-")
	gcc.Stdin = strings.NewReader(text)
	if output, err := gcc.CombinedOutput(); err != nil {
		return "", fmt.Errorf("gcc: %w\n%s", err, output)
	}
	output, err := exec.Command(program).Output()
	return string(output), err
}

// A source is the package as the compiler sees it, with its comments.
type source struct {
	t     *testing.T
	files []*ast.File
	info  types.Info
	sizes types.Sizes
}

func loadSource(t *testing.T) *source {
	s := &source{t: t, info: types.Info{Defs: make(map[*ast.Ident]types.Object)}, sizes: types.SizesFor("gc", runtime.GOARCH)}
	positions := token.NewFileSet()
	for _, name := range goList(t, "-f", `{{join .GoFiles "\n"}}`) {
		file, err := parser.ParseFile(positions, name, nil, parser.ParseComments)
		rig.Check(t, err)
		s.files = append(s.files, file)
	}
	exports := make(map[string]string)
	for _, line := range goList(t, "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}") {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	config := types.Config{Sizes: s.sizes, IgnoreFuncBodies: true, Importer: importer.ForCompiler(positions, "gc",
		func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
	_, err := config.Check("ibv", positions, s.files, &s.info)
	rig.Check(t, err)
	return s
}

func goList(t *testing.T, args ...string) []string {
	var complaint bytes.Buffer
	list := exec.Command("go", append([]string{"list"}, args...)...)
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0"), &complaint
	output, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaint)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// each visits the package's declarations of one kind.
func (s *source) each(kind token.Token, visit func(*ast.GenDecl)) {
	for _, file := range s.files {
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok && group.Tok == kind {
				visit(group)
			}
		}
	}
}

var cType = regexp.MustCompile(`\b(start of )?(struct \w+_\w+)`)

// structureClaims covers every structure whose comment names one of C, or that has a tag.
func (s *source) structureClaims() (claims []claim) {
	s.each(token.TYPE, func(group *ast.GenDecl) {
		for _, spec := range group.Specs {
			spec := spec.(*ast.TypeSpec)
			structure, ok := s.info.Defs[spec.Name].Type().Underlying().(*types.Struct)
			if !ok {
				continue
			}
			comment := strings.Join(strings.Fields(spec.Doc.Text()+group.Doc.Text()), " ")
			switch mirror := cType.FindStringSubmatch(comment); {
			case mirror != nil:
				claims = append(claims, s.size(spec.Name.Name, mirror[2], structure, mirror[1] != ""))
				claims = append(claims, s.members(spec.Name.Name, mirror[2], structure)...)
			case strings.Contains(structure.String(), `"c:`):
				s.t.Errorf("%s has tags, but its comment names no structure of C", spec.Name)
			}
		}
	})
	return claims
}

// size lets a mirror of a structure's start end early, but never late.
func (s *source) size(goName, cName string, structure *types.Struct, start bool) claim {
	c := claim{"the size of " + goName, "sizeof(" + cName + ")", fmt.Sprint(s.sizes.Sizeof(structure))}
	if start {
		c.expression = fmt.Sprintf("MIN(%s, %s)", c.expression, c.value)
	}
	return c
}

func (s *source) members(goName, cName string, structure *types.Struct) (claims []claim) {
	fields := slices.Collect(structure.Fields())
	for i, offset := range s.sizes.Offsetsof(fields) {
		name := goName + "." + fields[i].Name()
		member := reflect.StructTag(structure.Tag(i)).Get("c")
		if member == "" {
			if fields[i].Name() != "_" {
				s.t.Errorf("%s has no tag that names its member of %s", name, cName)
			}
			continue
		}
		claims = append(claims,
			claim{"the offset of " + name, fmt.Sprintf("offsetof(%s, %s)", cName, member), fmt.Sprint(offset)},
			claim{"the size of " + name, fmt.Sprintf("sizeof(((%s *)0)->%s)", cName, member), fmt.Sprint(s.sizes.Sizeof(fields[i].Type()))})
	}
	return claims
}

var cConstant = regexp.MustCompile(`^([A-Z][A-Z0-9]*_\w+|sizeof\(.*\))`)

// ownConstants are those that stand for nothing in C.
var ownConstants = []string{"PollSize"}

// constantClaims covers every constant that is followed by a name of C.
func (s *source) constantClaims() (claims []claim) {
	s.each(token.CONST, func(group *ast.GenDecl) {
		for _, spec := range group.Specs {
			spec := spec.(*ast.ValueSpec)
			cName := cConstant.FindString(spec.Comment.Text())
			for _, name := range spec.Names {
				switch {
				case cName != "":
					claims = append(claims, claim{name.Name, cName, s.info.Defs[name].(*types.Const).Val().ExactString()})
				case !slices.Contains(ownConstants, name.Name):
					s.t.Errorf("%s isn't followed by a comment with its name in C, nor one of ownConstants", name)
				}
			}
		}
	})
	return claims
}
