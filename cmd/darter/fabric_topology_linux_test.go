package main

import (
	"encoding/json"
	"testing"

	"github.com/darter-rdma/darter/internal/app/topology"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestTopologyOfHosts(t *testing.T) {
	up := agenttest.Start(t, &agenttest.Host{Sysfs: sysfstest.New(t, 0).Sysfs}, nil)
	down := agenttest.Start(t, &agenttest.Host{Sysfs: sysfstest.New(t, 1).Sysfs}, nil)
	down.Stop()
	asked := "fabric topology --timeout 20s --hosts " + up.Address + "," + down.Address

	rig.WantText(t, output(t, asked), "\nInfiniBand, not walked\n", "mlx5_1 port 1  active  100 Gb/s  eth1", "note: "+down.Address+" is missing")
	rig.WantText(t, output(t, asked+" --graphviz"), "graph fabric {", `[label="100 Gb/s"]`)
	var report topology.Report
	if err := json.Unmarshal([]byte(output(t, asked+" --json")), &report); err != nil || report.SchemaVersion != 1 || len(report.Networks) != 2 {
		t.Errorf("got %+v, %v", report, err)
	}
	start(t, asked+" --json --graphviz").wantError(t, exitUsage, "choose one")
}
