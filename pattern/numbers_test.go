package pattern_test

import (
	"fmt"
	"testing"

	"github.com/darter-rdma/darter/pattern"
)

func ExampleBytes() {
	matrix, column := []float64{1, 2, 3, 4, 5, 6}, make([]float64, 2)
	everyThird := pattern.MustCompile(pattern.Strided{Count: 2, Block: 8, Stride: 3 * 8})
	err := pattern.Copy(pattern.Bytes(column), nil, pattern.Bytes(matrix[1:]), everyThird)
	fmt.Println(column, err)
	// Output: [2 5] <nil>
}

func TestNumbersShareTheBytes(t *testing.T) {
	words := []uint32{1, 2, 3}
	b := pattern.Bytes(words)
	if again := pattern.Numbers[uint32](b[4:11]); len(again) != 1 || &again[0] != &words[1] {
		t.Errorf("got %v", again)
	}
	if len(pattern.Numbers[uint32](b[:3]))+len(pattern.Bytes[uint32](nil)) != 0 {
		t.Error("something came of nothing")
	}
	defer func() {
		if recover() == nil {
			t.Error("misaligned bytes were taken")
		}
	}()
	pattern.Numbers[uint32](b[1:])
}
