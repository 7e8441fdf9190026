package promise

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type complaints []string

func (*complaints) Helper() {}

func (c *complaints) Errorf(format string, args ...any) {
	*c = append(*c, fmt.Sprintf(format, args...))
}

func TestRecordOnlyGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.txt")
	for _, step := range []struct {
		offered string
		record  bool
		want    string
	}{
		{"a", false, `lacks "a"`},
		{"b a", true, ""},
		{"a b", false, ""},
		{"a", false, `"b", which is gone`},
		{"a c", true, `"b", which is gone`},
		{"a c", false, `"b", which is gone`},
		{"a b c", false, ""},
	} {
		var got complaints
		keep(&got, path, strings.Fields(step.offered), step.record)
		if step.want == "" && len(got) > 0 || step.want != "" && (len(got) != 1 || !strings.Contains(got[0], step.want)) {
			t.Errorf("%+v gives %q", step, got)
		}
	}
}

func TestJSON(t *testing.T) {
	type inner struct {
		Ratio *float64 `json:"ratio,omitempty"`
	}
	type tree struct {
		inner
		Untagged bool
		Hidden   int                   `json:"-"`
		Hosts    map[string]netip.Addr `json:"hosts"`
		Children []tree                `json:"children"`
	}
	want := []string{"t: .ratio? number", "t: .Untagged boolean", "t: .hosts.* string", "t: .children[] recursive"}
	if got := JSON[tree]("t"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestMetrics(t *testing.T) {
	const text = "# HELP a {b=\"c\"}\n# TYPE a gauge\na{host=\"x\\\" y=\\\"z\",port=\"\"} 1\n# TYPE b_total counter\nb_total 2\n"
	if got := Metrics(text); !slices.Equal(got, []string{"a gauge", "b_total counter", "a{host}", "a{port}"}) {
		t.Errorf("got %q", got)
	}
}
