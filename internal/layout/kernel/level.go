package kernel

// A level is a set of instructions, which includes those before it.
type level int

const (
	portable level = iota
	avx2
	avx512
)

var chosen = best

// EachLevel calls f with each set of kernels that this processor can run, from the portable one
// up. It is for tests and benchmarks: no other goroutine may be copying.
func EachLevel(f func(name string)) {
	defer func() { chosen = best }()
	for chosen = portable; chosen <= best; chosen++ {
		f([...]string{"portable", "avx2", "avx512"}[chosen])
	}
}
