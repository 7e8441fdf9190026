//go:build linux

package shm_test

import (
	"fmt"
	"log"

	"github.com/darter-rdma/darter/provider/shm"
)

// A server whose clients have its user, but aren't trusted to keep within their keys, lets none map its memory.
// From here on, package verbs has the examples.
func ExampleOpen() {
	device, err := shm.Open(shm.Options{DisableMapping: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(device.Transport(), "is confidential:", device.Capabilities().Confidential)
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: shm is confidential: true
}
