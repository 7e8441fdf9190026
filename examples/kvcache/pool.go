package main

import (
	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/pattern"
)

// The model's dimensions.
const (
	layers    = 8
	planes    = 2 * layers      // a layer has one for its keys, and one for its values
	blockSize = 16 * 4 * 64 * 2 // 16 tokens, with 4 heads of 64 two-byte numbers
)

// A pool is a paged cache. Each plane is an array of blocks, and a sequence has the
// same blocks in every plane.
type pool struct {
	*darter.Region
	capacity int // in blocks
}

func newPool(node *darter.Node, capacity int) (pool, error) {
	region, err := node.Alloc(planes * capacity * blockSize)
	return pool{region, capacity}, err
}

func (p pool) block(plane, index int) []byte {
	return p.Bytes()[(plane*p.capacity+index)*blockSize:][:blockSize]
}

// sequence selects some blocks in every plane of a pool. Its description has each
// index once, however many layers there are.
func sequence(capacity int, blocks []int) (*pattern.Pattern, error) {
	return pattern.Compile(pattern.Nested{
		Count:  planes,
		Stride: capacity * blockSize,
		Of:     pattern.Indexed{Block: blockSize, Indexes: blocks},
	})
}
