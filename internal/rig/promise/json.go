package promise

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
)

// JSON returns a line for each value in the JSON form of T: the label, the path in the manner of jq, and
// the kind. A field that may be left out ends in a question mark.
func JSON[T any](label string) []string { return describe(reflect.TypeFor[T](), label+": ", nil) }

func describe(t reflect.Type, path string, enclosing []reflect.Type) []string {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return []string{path + " string"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem(), path, enclosing)
	case reflect.Slice, reflect.Array:
		if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 {
			return []string{path + " base64"}
		}
		return describe(t.Elem(), path+"[]", enclosing)
	case reflect.Map:
		return describe(t.Elem(), path+".*", enclosing)
	case reflect.Struct:
		if slices.Contains(enclosing, t) {
			return []string{path + " recursive"}
		}
		return describeFields(t, path, append(slices.Clip(enclosing), t))
	case reflect.Interface:
		return []string{path + " anything"}
	case reflect.String:
		return []string{path + " string"}
	case reflect.Bool:
		return []string{path + " boolean"}
	case reflect.Float32, reflect.Float64:
		return []string{path + " number"}
	default:
		return []string{path + " integer"}
	}
}

func describeFields(t reflect.Type, path string, enclosing []reflect.Type) (lines []string) {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case field.Anonymous && name == "":
			lines = append(lines, describe(field.Type, path, enclosing)...)
		case field.IsExported():
			name = cmp.Or(name, field.Name)
			if strings.Contains(options, "omit") {
				name += "?"
			}
			lines = append(lines, describe(field.Type, path+"."+name, enclosing)...)
		}
	}
	return lines
}
