package limits

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A limit is a row of the page. Times are in nanoseconds, and what the row doesn't give is zero.
type limit struct{ least, most, preset int }

var units = map[string]int{
	"": 1, "B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
	"ms": int(time.Millisecond), "s": int(time.Second), "min": int(time.Minute), "h": int(time.Hour),
}

var quantity = regexp.MustCompile(`^(\d+(?:,\d{3})*)(?: (B|[KMGT]iB|ms|s|min|h)\b)?( − 1)?`)

// leading returns the quantity that a text starts with, or zero.
func leading(text string) int {
	parts := quantity.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	n, _ := strconv.Atoi(strings.ReplaceAll(parts[1], ",", "")) // it has only digits
	if n *= units[parts[2]]; parts[3] != "" {
		n--
	}
	return n
}

// cells returns the rest of the page's first row that starts with name.
func cells(t *testing.T, name string) []string {
	t.Helper()
	for line := range strings.Lines(string(must(os.ReadFile("../../docs/limits.md"))(t))) {
		if strings.HasPrefix(strings.ReplaceAll(line, "`", ""), "| "+name) {
			return strings.Split(strings.ReplaceAll(line, "| ", "|"), "|")[2:]
		}
	}
	t.Fatalf("the page has no row for %q", name)
	return nil
}

func documented(t *testing.T, name string) limit {
	t.Helper()
	row := cells(t, name)
	l := limit{most: leading(row[0]), preset: leading(row[1])}
	if _, most, ranged := strings.Cut(row[0], " to "); ranged {
		l.least, l.most = l.most, leading(most)
	}
	if l.most == 0 {
		t.Fatalf("the row for %q has the range %q", name, row[0])
	}
	return l
}
