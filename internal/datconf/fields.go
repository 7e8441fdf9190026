package datconf

import (
	"fmt"
	"strings"
)

const blanks = " \t"

// lookalikes are what word processors and web pages make of blanks and quotes.
const lookalikes = "\u00a0\u2009\u200b\u202f\ufeff“”„‘’"

// split returns the fields of a line, and at a mistake those before it. A comment starts only where a field could.
func split(line string) (fields []string, err error) {
	for {
		line = strings.TrimLeft(line, blanks)
		if line == "" || line[0] == '#' {
			return fields, nil
		}
		cut := cutBare
		if line[0] == '"' {
			cut = cutQuoted
		}
		var field string
		if field, line, err = cut(line); err != nil {
			return fields, err
		}
		switch {
		case len(field) > MaxField:
			return fields, mistake{fmt.Sprintf("%s is %d bytes long", show(field), len(field)), fmt.Sprintf("shorten it to %d", MaxField)}
		case strings.ContainsFunc(field, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
			return fields, mistake{show(field) + " has a control character", "remove it"}
		}
		fields = append(fields, field)
	}
}

func cutBare(text string) (field, rest string, _ error) {
	if end := strings.IndexAny(text, blanks); end >= 0 {
		text, rest = text[:end], text[end:]
	}
	switch {
	case strings.ContainsAny(text, lookalikes):
		return "", "", mistake{show(text) + " has a typographic quote or space", `type it again with plain spaces and " quotes`}
	case strings.Contains(text, `"`):
		return "", "", mistake{show(text) + " has a quote that opens no field", `put a space and a " before each quoted field, and a " after it`}
	case text == `\` && strings.TrimLeft(rest, blanks) == "":
		return "", "", mistake{"a backslash doesn't continue a line", "write the whole entry on one"}
	}
	return text, rest, nil
}

func cutQuoted(text string) (field, rest string, _ error) {
	var unescaped []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return string(unescaped), text[i+1:], nil
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unescaped = append(unescaped, text[i])
	}
	return "", "", mistake{"a quote isn't closed", `end each quoted field with a ", and write \" for one inside it`}
}
