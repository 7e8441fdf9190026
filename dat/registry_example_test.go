package dat_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// A program gives a name to a device with options of its own, which the rest of it opens like any other.
func ExampleRegistry_Add() {
	registry := dat.DefaultRegistry()
	err := registry.Add("checked", dat.Provider{
		Open: func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{CRC: iwarp.CRCAlways}) },
	})
	if err != nil {
		log.Fatal(err)
	}

	ia, err := dat.Open("checked")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(errors.Is(registry.Remove("checked"), dat.ErrProviderInUse))
	fmt.Println(ia.Close(), registry.Remove("checked"))
	// Output:
	// true
	// <nil> <nil>
}
