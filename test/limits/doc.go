// Package limits tests docs/limits.md. It has no code of its own, and its tests run on Linux.
//
// The tests go just past each limit and far past it, in a process with little memory, and read the limit's value
// from the page. A limit that only a faulty peer reaches is tested beside its decoder.
//
// BenchmarkGrowth does each kind of work at a usual size and at ten times that, and reports what one item costs:
//
//	go test ./test/limits -run '^$' -bench Growth -benchtime 1x
package limits
