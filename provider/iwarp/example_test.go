package iwarp_test

import (
	"fmt"
	"log"

	"github.com/darter-rdma/darter/provider/iwarp"
)

// A program asks what a device can do, and not which it is. From here on, package verbs has the examples.
func ExampleOpen() {
	device, err := iwarp.Open(iwarp.Options{CRC: iwarp.CRCAlways})
	if err != nil {
		log.Fatal(err)
	}
	if !device.Capabilities().ReceiverNotReady {
		fmt.Println("on", device.Transport(), "a receive must be posted before its message is sent")
	}
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: on iwarp a receive must be posted before its message is sent
}
