package diag

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func numbered(n int) []int {
	players := make([]int, n)
	for i := range players {
		players[i] = i
	}
	return players
}

func TestTournament(t *testing.T) {
	for _, n := range []int{0, 1, 2, 3, 4, 7, 16, 63, 64, 65, 1000} {
		met, dialled, answered, rounds := map[[2]int]bool{}, make([]int, n), make([]int, n), 0
		for pairs := range tournament(numbered(n), defaultProbeRounds) {
			rounds++
			busy := map[int]bool{}
			for _, p := range pairs {
				key := [2]int{min(p[0], p[1]), max(p[0], p[1])}
				if p[0] == p[1] || busy[p[0]] || busy[p[1]] || met[key] {
					t.Fatalf("%d players: %v overlaps or repeats", n, p)
				}
				busy[p[0]], busy[p[1]], met[key] = true, true, true
				dialled[p[0]]++
				answered[p[1]]++
			}
		}
		if want := min(n*(n-1)/2, defaultProbeRounds*(n/2)); len(met) != want || rounds > defaultProbeRounds {
			t.Errorf("%d players: %d pairs in %d rounds, want %d", n, len(met), rounds, want)
		}
		if n >= 7 && (slices.Min(dialled) < 2 || slices.Min(answered) < 2) {
			t.Errorf("%d players: some hardly dial or answer: %v and %v", n, dialled, answered)
		}
	}
}

func TestBlame(t *testing.T) {
	has := func(hosts ...int) func(from, to int) bool {
		return func(from, to int) bool { return slices.Contains(hosts, from) || slices.Contains(hosts, to) }
	}
	cable := func(from, to int) bool { return min(from, to) == 1 && max(from, to) == 2 }
	for _, c := range []struct {
		name  string
		hosts int
		bad   func(from, to int) bool
		want  string
		pairs bool
	}{
		{"healthy", 8, has(), "", false},
		{"one host", 64, has(5), "5", false},
		{"one of three", 3, has(1), "1", false},
		{"one of two", 2, has(1), "", true},
		{"half of four", 4, has(0, 3), "0 3", false},
		{"most hosts", 5, has(0, 1, 2), "0 1 2", false},
		{"two of many", 1000, has(7, 999), "7 999", false},
		{"a firewall", 16, func(_, to int) bool { return to == 4 }, "4", false},
		{"now and then", 64, func(from, to int) bool { return has(9)(from, to) && (from+to)%5 == 0 }, "9", false},
		{"one pair", 8, cable, "", true},
		{"a host and a pair", 16, func(from, to int) bool { return has(6)(from, to) || cable(from, to) }, "6", true},
		{"between two racks", 17, func(from, to int) bool { return (from < 8) != (to < 8) }, "", true},
		{"all", 8, func(int, int) bool { return true }, "", true},
	} {
		m := &Matrix{}
		for i := range c.hosts {
			m.Hosts = append(m.Hosts, fmt.Sprint(i))
		}
		for pairs := range tournament(numbered(c.hosts), defaultProbeRounds) {
			for _, pair := range pairs {
				p := Probe{From: pair[0], To: pair[1]}
				if c.bad(p.From, p.To) {
					p.FailedAt = "large"
				}
				m.Probes = append(m.Probes, p)
			}
		}
		hosts, pairs := blame(m, describeFailedProbe)
		var names []string
		for _, place := range hosts {
			names = append(names, place.Host)
		}
		if got := strings.Join(names, " "); got != c.want || (len(pairs) > 0) != c.pairs {
			t.Errorf("%s: blamed %q and %v, want %q, and pairs: %t", c.name, got, pairs, c.want, c.pairs)
		}
	}
}
