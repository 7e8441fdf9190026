package diag_test

import (
	"context"
	"fmt"
	"log"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
)

func ExampleParseHosts() {
	hosts, err := diag.ParseHosts("login,rack[1-2]n[08-09],login")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hosts)
	// Output: [login rack1n08 rack1n09 rack2n08 rack2n09]
}

// Each of the hosts runs: darter agent --listen :7473 --secret-file darter.secret
func ExampleCluster() {
	secret, err := darter.ReadSecret("darter.secret")
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := diag.NewCluster(diag.ClusterOptions{Hosts: []string{"node01", "node02", "node03"}, Secret: secret})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()

	snapshot, err := cluster.Survey(context.Background())
	if err != nil {
		log.Panic(err)
	}
	matrix, err := cluster.Probe(context.Background(), diag.ProbeOptions{})
	if err != nil {
		log.Panic(err)
	}
	for _, finding := range append(diag.Check(snapshot), matrix.Findings...) {
		fmt.Println(finding.Severity, finding.Summary, finding.Places, finding.Cure)
	}
}
