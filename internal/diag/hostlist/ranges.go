package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// expand returns the names that a pattern such as "rack[1-2]n[01-04,07]" stands for.
func expand(pattern string) ([]string, error) {
	names := []string{""}
	for rest := pattern; rest != ""; {
		var choices []string
		var err error
		if choices, rest, err = cutChoices(rest); err != nil {
			return nil, err
		}
		if len(names) > MaxHosts/len(choices) {
			return nil, errTooMany
		}
		if len(names[0])+len(choices[0]) > maxName+len(":65535") {
			return nil, errors.New("the name is too long")
		}
		longer := make([]string, 0, len(names)*len(choices))
		for _, name := range names {
			for _, choice := range choices {
				longer = append(longer, name+choice)
			}
		}
		names = longer
	}
	return names, nil
}

// cutChoices takes plain text, or one pair of brackets, from the start of a pattern.
func cutChoices(pattern string) (choices []string, rest string, err error) {
	switch bracket := strings.IndexByte(pattern, '['); {
	case bracket < 0:
		return []string{pattern}, "", nil
	case bracket > 0:
		return []string{pattern[:bracket]}, pattern[bracket:], nil
	}
	inside, rest, closed := strings.Cut(pattern[1:], "]")
	if !closed {
		return nil, "", errors.New("a ] is missing")
	}
	if strings.Count(inside, ":") > 1 { // an IPv6 address
		return []string{"[" + inside + "]"}, rest, nil
	}
	for span := range strings.SplitSeq(inside, ",") {
		if choices, err = appendSpan(choices, strings.TrimSpace(span)); err != nil {
			return nil, "", err
		}
	}
	return choices, rest, nil
}

// appendSpan appends the numbers of "7" or "01-64", as wide as the first is written.
func appendSpan(numbers []string, span string) ([]string, error) {
	from, to, isRange := strings.Cut(span, "-")
	if !isRange {
		to = from
	}
	first, badFirst := strconv.ParseUint(from, 10, 32)
	last, badLast := strconv.ParseUint(to, 10, 32)
	switch {
	case badFirst != nil || badLast != nil || len(from) > 10:
		return nil, fmt.Errorf("%.40q isn't a number or a range; write as in node[01-16,20]", span)
	case first > last:
		return nil, fmt.Errorf("the range %.40s runs backwards", span)
	case uint64(len(numbers))+last-first >= MaxHosts:
		return nil, errTooMany
	}
	for n := first; n <= last; n++ {
		numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
	}
	return numbers, nil
}
