//go:build linux

package roce_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/darter-rdma/darter/provider/roce"
)

// A process takes one of the host's addresses, and leaves the standard port free on the others.
// From here on, package verbs has the examples.
func ExampleOpen() {
	device, err := roce.Open(roce.Options{Addr: netip.MustParseAddr("127.0.0.1"), MTU: 1024})
	if err != nil {
		log.Fatal(err)
	}
	gids, err := device.GIDs()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("GID", netip.AddrFrom16(gids[0]), "takes datagrams of", device.Limits().DatagramSize)
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: GID ::ffff:127.0.0.1 takes datagrams of 1024
}
