package diag

import "iter"

// tournament yields rounds of disjoint pairs, in which no two players meet twice. If there are more
// than limit, it picks evenly among them, so that a player meets others from all over the list.
func tournament(players []int, limit int) iter.Seq[[][2]int] {
	return func(yield func([][2]int) bool) {
		if len(players) < 2 {
			return
		}
		// An odd number of seats stand in a circle, and each round folds it at another one.
		// That seat's player meets the one who has no seat, if there is one.
		seats := (len(players) - 1) | 1
		rounds := min(limit, seats)
		dialled := make([]int, len(players))
		for round := range rounds {
			fold := round * seats / rounds
			var pairs [][2]int
			meet := func(a, b int) {
				if dialled[a] > dialled[b] { // so that each both dials and answers
					a, b = b, a
				}
				dialled[a]++
				pairs = append(pairs, [2]int{players[a], players[b]})
			}
			if len(players) > seats {
				meet(fold, seats)
			}
			for step := 1; step <= seats/2; step++ {
				meet((fold+step)%seats, (fold+seats-step)%seats)
			}
			if !yield(pairs) {
				return
			}
		}
	}
}
