package sys

import (
	"strings"
	"testing"
)

func TestCoreErrorListsRuns(t *testing.T) {
	if text := (&CoreError{4, []int{0, 1, 2, 3, 6, 8, 9}}).Error(); !strings.HasSuffix(text, " 0-3,6,8-9") {
		t.Errorf("the error is %q", text)
	}
}
