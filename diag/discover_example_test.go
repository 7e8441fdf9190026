package diag_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/darter-rdma/darter/diag"
)

func ExampleDiscover() {
	subnets, err := diag.Discover(context.Background(), diag.DiscoverOptions{})
	if errors.Is(err, errors.ErrUnsupported) {
		fmt.Println("this host has no InfiniBand to walk")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	for _, subnet := range subnets {
		fmt.Println(len(subnet.Nodes), "nodes and", len(subnet.Links), "links")
	}
	for _, finding := range diag.Check(&diag.Snapshot{Subnets: subnets}) {
		fmt.Println(finding.ID, finding.Places)
	}
}
