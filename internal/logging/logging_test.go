package logging

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestSilentByDefault(t *testing.T) {
	t.Setenv("DARTER_LOG", "")
	if log, err := Default(); err != nil || log.Enabled(t.Context(), slog.LevelError) {
		t.Errorf("the default logger isn't silent: %v", err)
	}
}

func TestLineHasMicrosecondsAndPID(t *testing.T) {
	var out strings.Builder
	log, err := forLevel("debug", &out)
	if err != nil {
		t.Fatal(err)
	}
	log.Debug("hello", "peer", "\x1b[2J\n")
	want := fmt.Sprintf(`^time=\S+T\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d) level=DEBUG msg=hello pid=%d peer="\\x1b\[2J\\n"\n$`, os.Getpid())
	if !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("the line is %q", out.String())
	}
}

func TestLevel(t *testing.T) {
	t.Setenv("DARTER_LOG", "warn")
	if log, err := Default(); err != nil || log.Enabled(t.Context(), slog.LevelInfo) || !log.Enabled(t.Context(), slog.LevelWarn) {
		t.Errorf("the logger isn't at the level asked for: %v", err)
	}
}

func TestBadValue(t *testing.T) {
	t.Setenv("DARTER_LOG", "loud")
	_, err := Default()
	for _, want := range []string{"DARTER_LOG", `"loud"`, "debug"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error %q lacks %s", err, want)
		}
	}
}

func TestTraceRefs(t *testing.T) {
	for value, want := range map[string]bool{"": false, "refs": true, "refs, ,": true} {
		t.Setenv("DARTER_DEBUG", value)
		if got, err := TraceRefs(); got != want || err != nil {
			t.Errorf("%q gives %t, %v", value, got, err)
		}
	}
	t.Setenv("DARTER_DEBUG", "refs,reefs")
	if _, err := TraceRefs(); err == nil || !strings.Contains(err.Error(), "reefs") {
		t.Errorf("an unknown option gives %v", err)
	}
}
