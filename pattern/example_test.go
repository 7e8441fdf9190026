package pattern_test

import (
	"fmt"
	"log"

	"github.com/darter-rdma/darter/pattern"
)

func ExampleCompile() {
	// One face of a 64×64×64 grid of float64: the last element of every row.
	face, err := pattern.Compile(pattern.Subarray{
		Element: 8,
		Shape:   []int{64, 64, 64},
		Start:   []int{0, 0, 63},
		Size:    []int{64, 64, 1},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(face)
	fmt.Println(face.Size(), face.Extent(), face.Runs())
	// Output:
	// 4096 every 512 of 8 bytes, first at 504
	// 32768 2097152 4096
}

func ExampleCopy() {
	matrix := []byte("abcd" + "efgh" + "ijkl")
	column := pattern.Strided{Count: 3, Block: 1, Stride: 4}
	columns := pattern.MustCompile(pattern.Nested{Count: 4, Stride: 1, Of: column})

	transposed := make([]byte, len(matrix))
	if err := pattern.Copy(transposed, nil, matrix, columns); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", transposed)
	// Output: aeibfjcgkdhl
}

// The two sides may be parts of one slice. Here each row's last cell fills the halo before its first.
func ExampleCopy_halo() {
	grid := []byte(".abc" + ".def" + ".ghi")
	column := pattern.MustCompile(pattern.Strided{Count: 3, Block: 1, Stride: 4})
	if err := pattern.Copy(grid, column, grid[3:], column); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", grid)
	// Output: cabcfdefighi
}

func ExampleCopyPart() {
	pool := []byte("000111222333444")
	blocks := pattern.MustCompile(pattern.Indexed{Block: 3, Indexes: []int{4, 0, 1}})

	dst := []byte(".........")
	for offset := 0; offset < blocks.Size(); offset += 4 {
		if err := pattern.CopyPart(dst, nil, pool, blocks, offset, min(4, blocks.Size()-offset)); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", dst)
	}
	// Output:
	// 4440.....
	// 44400011.
	// 444000111
}

// A pattern's binary form carries it to another process.
func ExamplePattern() {
	form, err := pattern.MustCompile(pattern.List{{Offset: 0, Len: 2}, {Offset: 10, Len: 5}}).MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}
	var p pattern.Pattern
	if err := p.UnmarshalBinary(form); err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Size(), "bytes within", p.Extent())
	// Output: 7 bytes within 15
}
