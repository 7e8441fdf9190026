package filecopy

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// This file finds the names that would mean something else on another system than the sender's.

const foreignCure = "rename it, or send it in an archive"

var (
	windowsDevice = regexp.MustCompile(`(?i)^(CON|CONIN\$|CONOUT\$|PRN|AUX|NUL|(COM|LPT)[0-9¹²³]) *(\.|$)`)
	// Windows gives a long name a second one of this form, by which it could be replaced.
	windowsAlias = regexp.MustCompile(`^([^. ]{0,6}~[0-9]{1,7})(\.[^. ]{1,3})?$`)
)

// windowsObjection says why Windows can't have a file of that name, or else is empty.
func windowsObjection(name string) string {
	reserved := strings.IndexFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>:"/\|?*`, r) })
	switch alias := windowsAlias.FindStringSubmatch(name); {
	case !utf8.ValidString(name):
		return "the name isn't UTF-8"
	case reserved >= 0:
		return fmt.Sprintf("the name has the character %q", name[reserved])
	case strings.HasSuffix(name, "."), strings.HasSuffix(name, " "):
		return "the name ends in a dot or a space"
	case windowsDevice.MatchString(name):
		return "the name is that of a device"
	case alias != nil && utf8.RuneCountInString(alias[1]) <= 8:
		return "the name may be another file's short name"
	}
	return ""
}

// checkForWindows refuses a manifest that Windows wouldn't store as it is.
func (m *manifest) checkForWindows() error {
	for _, e := range m.entries {
		if objection := windowsObjection(e.name); objection != "" {
			return fmt.Errorf("%s %w, which runs Windows: %s; %s", quote(m.path(e)), ErrForeign, objection, foreignCure)
		}
		if e.kind == kindLink {
			return fmt.Errorf("%s %w, which runs Windows: it is a symbolic link; remove it, or send it in an archive", quote(m.path(e)), ErrForeign)
		}
	}
	return m.checkDistinct("Windows", foldCase)
}

// checkForMacOS refuses a manifest that APFS, by default, wouldn't store as it is.
func (m *manifest) checkForMacOS() error {
	for _, e := range m.entries {
		if !utf8.ValidString(e.name) {
			return fmt.Errorf("%s %w, which runs macOS: the name isn't UTF-8; %s", quote(m.path(e)), ErrForeign, foreignCure)
		}
	}
	full := cases.Fold() // which makes ss of ß
	return m.checkDistinct("macOS", func(name string) string {
		return norm.NFD.String(foldCase(full.String(norm.NFD.String(name))))
	})
}

// foldCase gives the same result for names that differ only in case.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// checkDistinct refuses two names in one folder that fold makes the same.
func (m *manifest) checkDistinct(system string, fold func(string) string) error {
	var seen []map[string]int // by depth, the entries of the folders that are open
	for i, e := range m.entries {
		depth := int(e.depth)
		if depth == len(seen) {
			seen = append(seen, make(map[string]int))
		}
		seen = seen[:depth+1]
		folded := fold(e.name)
		if other, taken := seen[depth][folded]; taken {
			return fmt.Errorf("%s %w, which runs %s: it would have the same name as %s; %s",
				quote(m.path(e)), ErrForeign, system, quote(m.entries[other].name), foreignCure)
		}
		seen[depth][folded] = i
	}
	return nil
}
