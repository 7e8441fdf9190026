package apidiff

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// A declarer writes the exported declarations of a package.
type declarer struct {
	pkg     *types.Package
	body    strings.Builder
	imports map[string]bool
}

func declarations(pkg *types.Package) ([]byte, error) {
	d := &declarer{pkg: pkg, imports: map[string]bool{}}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			d.declare(object)
		}
	}
	head := "package " + pkg.Name() + "\n"
	for _, path := range slices.Sorted(maps.Keys(d.imports)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	return format.Source([]byte(head + d.body.String()))
}

func (d *declarer) line(format string, args ...any) { fmt.Fprintf(&d.body, format+"\n", args...) }

func (d *declarer) qualify(pkg *types.Package) string {
	if pkg == d.pkg {
		return ""
	}
	d.imports[pkg.Path()] = true
	return pkg.Name()
}

func (d *declarer) spell(t types.Type) string { return types.TypeString(t, d.qualify) }

func (d *declarer) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		kind := d.spell(object.Type())
		if strings.HasPrefix(kind, "untyped ") {
			kind = ""
		}
		d.line("const %s %s = %s", object.Name(), kind, object.Val().ExactString())
	case *types.TypeName:
		fields, isStruct := object.Type().Underlying().(*types.Struct)
		if isStruct && !object.IsAlias() {
			d.declareStruct(object, fields)
		} else {
			d.line("%s", types.ObjectString(object, d.qualify))
		}
		if !object.IsAlias() && !types.IsInterface(object.Type()) {
			d.declareMethods(object)
		}
	case *types.Func:
		d.line("%s {}", types.ObjectString(object, d.qualify))
	default:
		d.line("%s", types.ObjectString(object, d.qualify))
	}
}

// declareStruct keeps of the hidden fields only that there are some, and whether == works.
func (d *declarer) declareStruct(name *types.TypeName, fields *types.Struct) {
	d.line("type %s struct {", d.spell(name.Type()))
	var hidden string
	for field := range fields.Fields() {
		switch {
		case field.Exported() && field.Embedded():
			d.line("%s", d.spell(field.Type()))
		case field.Exported():
			d.line("%s %s", field.Name(), d.spell(field.Type()))
		case types.Comparable(name.Type()):
			hidden = "struct{}"
		default:
			hidden = "[0]func()"
		}
	}
	if hidden != "" {
		d.line("_ %s", hidden)
	}
	d.line("}")
}

// declareMethods includes the promoted ones, which may come from a hidden field.
func (d *declarer) declareMethods(name *types.TypeName) {
	ofValue := types.NewMethodSet(name.Type())
	for method := range types.NewMethodSet(types.NewPointer(name.Type())).Methods() {
		if !method.Obj().Exported() && !d.seals(method.Obj().Name()) {
			continue
		}
		receiver := name.Name()
		if ofValue.Lookup(d.pkg, method.Obj().Name()) == nil {
			receiver = "*" + receiver
		}
		d.line("func (%s) %s%s {}", receiver, method.Obj().Name(), strings.TrimPrefix(d.spell(method.Type()), "func"))
	}
}

// seals reports whether a hidden method is what admits a type to one of the package's exported interfaces.
func (d *declarer) seals(method string) bool {
	return slices.ContainsFunc(d.pkg.Scope().Names(), func(name string) bool {
		object := d.pkg.Scope().Lookup(name)
		return object.Exported() && types.IsInterface(object.Type()) && types.NewMethodSet(object.Type()).Lookup(d.pkg, method) != nil
	})
}
