package diag_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/darter-rdma/darter/diag"
)

func ExampleInspect() {
	inventory, err := diag.Inspect(context.Background(), diag.InspectOptions{Interval: time.Second})
	if err != nil {
		log.Fatal(err)
	}
	for _, adapter := range inventory.Adapters {
		fmt.Printf("%s has firmware %q\n", adapter.Name, adapter.Firmware)
	}
	for _, finding := range diag.Check(&diag.Snapshot{Hosts: []diag.Host{{Name: inventory.Hostname, Inventory: inventory}}}) {
		fmt.Printf("%s: %q\n", finding.ID, finding.Summary)
	}
}

func ExampleCheck() {
	host := func(name, firmware string) diag.Host {
		adapter := diag.Adapter{Name: "mlx5_0", Board: "MT_0000000223", Firmware: firmware}
		return diag.Host{Name: name, Inventory: &diag.Inventory{Adapters: []diag.Adapter{adapter}}}
	}
	snapshot := &diag.Snapshot{Hosts: []diag.Host{host("a", "20.39.1002"), host("b", "20.31.1014"), host("c", "20.39.1002")}}
	for _, finding := range diag.Check(snapshot) {
		fmt.Println(finding.Severity, finding.ID)
		for _, place := range finding.Places {
			fmt.Println(place.Host, place.Adapter, place.Evidence)
		}
	}
	// Output:
	// warning firmware-mismatch
	// b mlx5_0 firmware 20.31.1014
}

func ExampleRates() {
	// Samples come from ReadCounters, or from agents.
	sample := func(second int64, words uint64) *diag.Sample {
		port := diag.PortSample{Adapter: "mlx5_0", Port: 1, Counters: diag.Counters{"port_xmit_data": &words}}
		return &diag.Sample{Time: time.Unix(second, 0), Ports: []diag.PortSample{port}}
	}
	for _, rate := range diag.Rates(sample(10, 0), sample(12, 1000)) {
		if rate.BytesSent != nil {
			fmt.Println(rate.Adapter, "sends", *rate.BytesSent, "bytes a second")
		}
	}
	// Output: mlx5_0 sends 2000 bytes a second
}

func ExampleCompare() {
	before, err := diag.ReadSnapshot(strings.NewReader(`{"schema_version": 1, "hosts": [{"name": "a", "inventory": {"kernel": "6.1.0"}}]}`))
	if err != nil {
		log.Fatal(err)
	}
	after := &diag.Snapshot{Hosts: []diag.Host{{Name: "a", Inventory: &diag.Inventory{Kernel: "6.12.0"}}}}
	for _, change := range diag.Compare(before, after) {
		fmt.Println(change.Host, change.What, change.Before, "->", change.After)
	}
	// Output: a kernel 6.1.0 -> 6.12.0
}
