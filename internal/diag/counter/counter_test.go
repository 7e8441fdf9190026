package counter

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheAlertPassesOverTheBenignCounters(t *testing.T) {
	rules, err := os.ReadFile("../../../packaging/prometheus/darter-rules.yml")
	list := regexp.MustCompile(`counter!~"(.*)"`).FindSubmatch(rules)
	if list == nil {
		t.Fatalf("the rules have no such list: %v", err)
	}
	passed := strings.Split(string(list[1]), "|")
	for _, c := range standardErrors {
		if want := Benign(c.name) || c.name == "link_downed"; slices.Contains(passed, c.name) != want { // that has its own alert
			t.Errorf("the alert and Benign disagree about %s", c.name)
		}
	}
}
