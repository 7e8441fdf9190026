package filecopy

import (
	"fmt"
	"iter"
	"regexp"
	"strings"
	"unicode"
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

func mayBeShortName(name string) bool {
	if !strings.Contains(name, "~") {
		return false
	}
	alias := windowsAlias.FindStringSubmatch(name)
	return alias != nil && utf8.RuneCountInString(alias[1]) <= 8
}

// windowsObjection says why Windows can't have a file of that name, or else is empty.
func windowsObjection(name string) string {
	reserved := strings.IndexFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>:"/\|?*`, r) })
	switch {
	case !utf8.ValidString(name):
		return "the name isn't UTF-8"
	case reserved >= 0:
		return fmt.Sprintf("the name has the character %q", name[reserved])
	case strings.HasSuffix(name, "."), strings.HasSuffix(name, " "):
		return "the name ends in a dot or a space"
	case windowsDevice.MatchString(name):
		return "the name is that of a device"
	case mayBeShortName(name):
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

// foldLoosely gives the same result for names that any file system may take for the same. FAT drops the dots and spaces
// at the end, ZFS can ignore a character's form, and ext4 the characters that are invisible.
func foldLoosely(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		name = strings.Map(func(r rune) rune {
			if unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
				return -1
			}
			return r
		}, norm.NFKD.String(foldCase(cases.Fold().String(norm.NFKD.String(name)))))
	}
	return strings.ToLower(strings.TrimRight(name, ". "))
}

// checkDistinct refuses two names in one folder that fold makes the same.
func (m *manifest) checkDistinct(system string, fold func(string) string) error {
	for first, later := range m.namesakes(fold) {
		return fmt.Errorf("%s %w, which runs %s: it would have the same name as %s; %s",
			quote(m.path(m.entries[later])), ErrForeign, system, quote(m.entries[first].name), foreignCure)
	}
	return nil
}

// lookalikes returns the groups of entries whose names a file system may take for the same, by the first of each.
func (m *manifest) lookalikes() map[int][]int {
	groups := make(map[int][]int)
	for first, later := range m.namesakes(foldLoosely) {
		if groups[first] == nil {
			groups[first] = []int{first}
		}
		groups[first] = append(groups[first], later)
	}
	return groups
}

// namesakes yields each entry whose name fold makes the same as an earlier one's in its folder, after the first of those.
func (m *manifest) namesakes(fold func(string) string) iter.Seq2[int, int] {
	return func(yield func(first, later int) bool) {
		var seen []map[string]int // by depth, the entries of the folders that are open
		for i, e := range m.entries {
			depth := int(e.depth)
			if depth == len(seen) {
				seen = append(seen, make(map[string]int))
			}
			seen = seen[:depth+1]
			folded := fold(e.name)
			if first, taken := seen[depth][folded]; !taken {
				seen[depth][folded] = i
			} else if !yield(first, i) {
				return
			}
		}
	}
}
