package filecopy

import (
	"errors"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestNamesThatWindowsWouldMisread(t *testing.T) {
	for cause, names := range map[string][]string{
		"":               {"a", ".profile", " lead", "ünï ✓", "console", "com10", "nul_", "a.con", "notes~", "a.~1~", "longname~1", "a~1.text"},
		"character":      {`a\b`, `..\up`, "c:", "a:stream", "a*", "a?", `"`, "<", ">", "|", "a\nb", "\x01"},
		"dot or a space": {"a.", "a ", "...", ".. "},
		"device":         {"CON", "nul", "Aux.c", "prn.tar.gz", "COM1", "lpt9.txt", "com²", "nul .txt", "CONOUT$"},
		"short name":     {"PROGRA~1", "longfi~2.txt", "abcde~10.c"},
		"UTF-8":          {"\xff", "a\xed\xa0\x80"},
	} {
		for _, name := range names {
			if got := windowsObjection(name); !strings.Contains(got, cause) || (got == "") != (cause == "") {
				t.Errorf("against %q stands %q, want %q", name, got, cause)
			}
		}
	}
}

func TestManifestsThatWindowsWouldChange(t *testing.T) {
	for paths, want := range map[string]string{
		"A/ A/x b/ b/X x": "",
		"A/ A/a":          "",
		"README readme":   `"readme" can't be stored by the receiver, which runs Windows: it would have the same name as "README"`,
		"A/ A/x B a":      `same name as "A"`,
		"d/ d/É d/é":      `"d/é"`,
		"d/ d/aux.h":      `"d/aux.h"`,
		"link@":           "symbolic link",
	} {
		wantVerdict(t, paths, (*manifest).checkForWindows, want)
	}
}

func TestManifestsThatMacOSWouldChange(t *testing.T) {
	for paths, want := range map[string]string{
		"aux.h e link@ é": "",
		"README readme":   "same name",
		"strasse straße":  "same name",
		"SS ẞ":            "same name",
		"file \ufb01le":   "same name",
		"e\u0301 É":       "same name",
		"d/ d/\xff":       "UTF-8",
	} {
		wantVerdict(t, paths, (*manifest).checkForMacOS, want)
	}
}

// wantVerdict checks a manifest of paths, in which a folder ends in / and a link in @.
func wantVerdict(t *testing.T, paths string, check func(*manifest) error, want string) {
	t.Helper()
	var m manifest
	for path := range strings.FieldsSeq(paths) {
		steps := strings.Split(strings.TrimRight(path, "/@"), "/")
		e := entry{kind: kindFile, depth: uint8(len(steps) - 1), name: steps[len(steps)-1]}
		switch path[len(path)-1] {
		case '/':
			e.kind = kindFolder
		case '@':
			e.kind, e.target = kindLink, "target"
		}
		rig.Check(t, m.add(e))
	}
	if err := check(&m); want == "" {
		rig.Check(t, err)
	} else if !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), want) {
		t.Errorf("for %s the error is %v, want %q", paths, err, want)
	}
}
