package rig

import "testing"

func TestSparePortsDiffer(t *testing.T) {
	given := map[int]bool{0: true}
	for range 1000 {
		port := SparePort()
		if given[port] {
			t.Fatalf("after %d others came %d", len(given)-1, port)
		}
		given[port] = true
	}
}
