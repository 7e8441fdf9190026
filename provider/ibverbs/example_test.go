package ibverbs_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// A program takes an adapter where there is one, and TCP elsewhere. What it prints depends on the host.
func ExampleOpen() {
	device, err := ibverbs.Open(ibverbs.Options{TrafficClass: new(uint8(104))})
	if errors.Is(err, verbs.ErrUnsupported) {
		device, err = iwarp.Open(iwarp.Options{})
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(device.Transport(), device.Adapter(), "speaks", device.Wire())
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
}
