package display

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numbered splits an IPv4 address at its last byte, and a name at its last number before any domain or port.
var numbered = regexp.MustCompile(`^((?:\d+\.){3}|[^.:]*[^.:\d])(\d{1,9})([^.:\d]*(?:[.:].*)?)$`)

// Names folds names into ranges, as in "node[01-16,18],login", which is how lists of hosts are written.
// It keeps the order in which each family first appears, and drops repeats.
func Names(names []string) string {
	type family struct {
		prefix, suffix string
		numbered       bool
	}
	var families []family
	numbers := make(map[family][]string)
	for _, name := range names {
		f, number := family{prefix: name}, ""
		if parts := numbered.FindStringSubmatch(name); parts != nil {
			f, number = family{parts[1], parts[3], true}, parts[2]
		}
		if numbers[f] == nil {
			families = append(families, f)
		}
		numbers[f] = append(numbers[f], number)
	}

	folded := make([]string, len(families))
	for i, f := range families {
		members := numbers[f]
		slices.SortFunc(members, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		if members = slices.Compact(members); len(members) == 1 {
			folded[i] = f.prefix + members[0] + f.suffix
		} else {
			folded[i] = f.prefix + "[" + ranges(members) + "]" + f.suffix
		}
	}
	return strings.Join(folded, ",")
}

func ranges(numbers []string) string {
	var spans []string
	for len(numbers) > 0 {
		first, n := numbers[0], 1
		for n < len(numbers) && numbers[n] == after(first, n) {
			n++
		}
		if n > 1 {
			first += "-" + numbers[n-1]
		}
		spans, numbers = append(spans, first), numbers[n:]
	}
	return strings.Join(spans, ",")
}

// after adds n to a number, and keeps its leading zeros.
func after(number string, n int) string {
	value, _ := strconv.Atoi(number) // it has nine digits at most
	sum := strconv.Itoa(value + n)
	return strings.Repeat("0", max(0, len(number)-len(sum))) + sum
}
