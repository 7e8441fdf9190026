package datconf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// The limits. A file beyond the first two is refused whole, and a line beyond the others.
const (
	MaxFile  = 1 << 20 // bytes
	MaxLines = 10_000
	MaxName  = 255  // bytes; DAT_NAME_MAX_LENGTH counts a NUL too
	MaxField = 4095 // bytes
)

const (
	byteOrderMark = "\ufeff"
	grammar       = `NAME u2.0 nonthreadsafe default LIBRARY ID.MAJOR.MINOR "IA_PARAMS" ""`
	fieldsPerLine = 8
)

// A File is what a dat.conf says. It belongs to the caller.
type File struct {
	// Path is where it came from.
	Path string
	// Entries has the good lines in order, also those that aren't [Entry.Active].
	Entries []Entry
	// Problems has one for each other line, or else one for the whole file.
	Problems []Problem
	// Quirks has what is harmless here, but not to the system's libdat2.
	Quirks []Problem
}

// Read parses the file at a path. The error is only for one that can't be read.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	content, err := io.ReadAll(io.LimitReader(f, MaxFile+1))
	if err := errors.Join(err, f.Close()); err != nil {
		return File{}, err
	}
	return Parse(path, content), nil
}

// unreadable turns an error of Read into a problem.
func unreadable(path string, err error, cure string) Problem {
	if detailed, ok := errors.AsType[*fs.PathError](err); ok {
		err = detailed.Err
	}
	return Problem{Path: path, Cause: err.Error(), Cure: cure}
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse reads the content of a file, whose path is only for messages.
func Parse(path string, content []byte) File {
	f := File{Path: path}
	text := lineEnds.Replace(string(content))
	var whole error
	switch {
	case len(content) > MaxFile || strings.Count(strings.TrimSuffix(text, "\n"), "\n") >= MaxLines:
		whole = mistake{fmt.Sprintf("the file has over %d bytes or %d lines", MaxFile, MaxLines), "check that it is a dat.conf, and shorten it"}
	case isWide(content):
		whole = mistake{"the file is in UTF-16, or isn't text", "save it as UTF-8, as iconv -f UTF-16 -t UTF-8 does"}
	}
	if whole != nil {
		f.Problems = []Problem{f.problem(0, "", whole)}
		return f
	}
	f.noteQuirks(content)
	for i, line := range strings.Split(text, "\n") {
		fields, err := split(strings.TrimPrefix(line, byteOrderMark)) // on any line, after cat
		if err == nil && len(fields) == 0 {
			continue
		}
		e := Entry{Line: i + 1}
		if len(fields) > 0 {
			e.Name = fields[0]
		}
		if err == nil {
			err = e.fill(fields)
		}
		if err != nil {
			f.Problems = append(f.Problems, f.problem(e.Line, e.Name, err))
		} else {
			f.Entries = append(f.Entries, e)
		}
	}
	return f
}

func isWide(content []byte) bool {
	start := content[:min(len(content), 2)]
	return bytes.Contains(start, []byte{0}) || string(start) == "\xff\xfe" || string(start) == "\xfe\xff"
}

func (f *File) problem(line int, name string, err error) Problem {
	m, _ := errors.AsType[mistake](err) // this package's parsers return nothing else
	return Problem{f.Path, line, name, m.cause, m.cure}
}

func (f *File) noteQuirks(content []byte) {
	if before, _, found := bytes.Cut(content, []byte(byteOrderMark)); found && (len(before) == 0 || before[len(before)-1] == '\n') {
		f.Quirks = append(f.Quirks, f.problem(bytes.Count(before, []byte("\n"))+1, "", mistake{
			"the system's libdat2 takes the byte-order mark for part of a name", "save the file as UTF-8 without one",
		}))
	}
	if before, _, found := bytes.Cut(content, []byte("\r")); found {
		f.Quirks = append(f.Quirks, f.problem(bytes.Count(before, []byte("\n"))+1, "", mistake{
			"the system's libdat2 drops entries that end in a carriage return, of which this line has the first",
			"save the file with Unix line ends, as dos2unix does",
		}))
	}
}

// fill sets all but the name.
func (e *Entry) fill(fields []string) (err error) {
	switch n := len(fields); {
	case n == fieldsPerLine-1:
		return mistake{"the line has 7 fields of 8", `write ` + grammar + `; the last "" is needed too`}
	case n < fieldsPerLine:
		return mistake{fmt.Sprintf("the line has %d of 8 fields", n), "write " + grammar + ", or start a comment with #"}
	case n > fieldsPerLine:
		return mistake{fmt.Sprintf("the line has %d fields, not 8", n), `put " around a field that has spaces, and # before a comment`}
	case e.Name == "" || len(e.Name) > MaxName:
		return mistake{fmt.Sprintf("the name is %d bytes long", len(e.Name)), fmt.Sprintf("give it from 1 to %d", MaxName)}
	}
	if e.API, e.Kernel, err = parseAPI(fields[1]); err != nil {
		return err
	}
	if e.ThreadSafe, err = parseSwitch(fields[2], "third", "threadsafe"); err != nil {
		return err
	}
	if e.Default, err = parseSwitch(fields[3], "fourth", "default"); err != nil {
		return err
	}
	e.Library, e.Provider, e.IAParams, e.PlatformParams = fields[4], fields[5], fields[6], fields[7]
	if e.Library == "" {
		return mistake{"the library is empty", "give the path of a provider, such as " + Library}
	}
	id, number, _ := strings.Cut(e.Provider, ".")
	if _, ok := parseVersion(number); !ok || id == "" {
		return mistake{"the provider's version is " + show(e.Provider), "write ID.MAJOR.MINOR, as in " + providerVersion}
	}
	if !e.IsDarter() || !e.Active() {
		return nil
	}
	if e.API != V20 && e.API != V12 {
		return mistake{fmt.Sprintf("Darter doesn't serve DAT %v", e.API), "write u2.0 or u1.2"}
	}
	_, err = ParseParams(e.IAParams)
	return err
}

func parseAPI(field string) (_ Version, kernel bool, _ error) {
	if strings.HasPrefix(field, "u") || strings.HasPrefix(field, "k") {
		if v, ok := parseVersion(field[1:]); ok {
			return v, field[0] == 'k', nil
		}
	}
	return Version{}, false, mistake{"the API's version is " + show(field), "write u2.0 or u1.2"}
}

func parseVersion(text string) (Version, bool) {
	before, after, _ := strings.Cut(text, ".")
	major, majorErr := strconv.ParseUint(before, 10, 32)
	minor, minorErr := strconv.ParseUint(after, 10, 32)
	return Version{uint32(major), uint32(minor)}, majorErr == nil && minorErr == nil
}

func parseSwitch(field, place, on string) (bool, error) {
	if field != on && field != "non"+on {
		return false, mistake{fmt.Sprintf("the %s field is %s", place, show(field)), fmt.Sprintf("write %s or non%[1]s", on)}
	}
	return field == on, nil
}
