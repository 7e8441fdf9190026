package apidiff

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/exp/apidiff"
)

const module = "github.com/darter-rdma/darter"

// A record is the declarations of the public packages, by import path.
type record map[string][]byte

// breaks returns the changes from a record to the present packages that would break a program.
func (r record) breaks(present []*types.Package) (messages []string, _ error) {
	loader := &loader{record: r, loaded: map[string]*types.Package{}}
	for _, pkg := range present {
		for _, imported := range pkg.Imports() {
			if !isOurs(imported.Path()) {
				imported.MarkComplete() // it has what the present packages name
				loader.loaded[imported.Path()] = imported
			}
		}
	}
	old := &apidiff.Module{Path: module}
	for path := range r {
		pkg, err := loader.Import(path)
		if err != nil {
			return nil, err
		}
		old.Packages = append(old.Packages, pkg)
	}
	for _, change := range apidiff.ModuleChanges(old, &apidiff.Module{Path: module, Packages: present}).Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages, nil
}

func isOurs(path string) bool { return path == module || strings.HasPrefix(path, module+"/") }

// A loader checks the types of a record. Other modules' packages are those that the present ones import.
type loader struct {
	record
	loaded map[string]*types.Package
}

func (l *loader) Import(path string) (*types.Package, error) {
	if pkg := l.loaded[path]; pkg != nil {
		return pkg, nil
	}
	source, ok := l.record[path]
	if !ok {
		return nil, fmt.Errorf("the record names %s, which is internal or which no public package imports", path)
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: l, IgnoreFuncBodies: true}
	l.loaded[path], err = config.Check(path, files, []*ast.File{file}, nil)
	return l.loaded[path], err
}
