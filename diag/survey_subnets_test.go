package diag

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// linkedMember has an adapter with the GUID 1, whose ports have these GIDs.
func linkedMember(gids ...string) *member {
	adapter := Adapter{GUID: 1, PCIe: new(PCIe)}
	for _, gid := range gids {
		adapter.Ports = append(adapter.Ports, Port{
			LinkLayer: layerInfiniBand, PhysicalState: "link-up", GIDs: []GIDEntry{{Address: netip.MustParseAddr(gid)}},
		})
	}
	return &member{Host: Host{Name: "h", Inventory: &Inventory{Adapters: []Adapter{adapter}}}}
}

func TestAtlasGoesByPorts(t *testing.T) {
	around := func(port GUID) []Subnet {
		return []Subnet{{Nodes: []SubnetNode{{GUID: 1, Ports: []SubnetPort{{GUID: port}}}}}}
	}
	atlas, dual, stranger := newSubnetAtlas(), linkedMember("fe80::2", "fe80::3"), linkedMember("fe80::9")
	if !atlas.add(around(2)) || !atlas.lacks(dual) {
		t.Error("the second port's subnet isn't missed")
	}
	if !atlas.add(around(3)) || atlas.lacks(dual) || atlas.add(around(3)) {
		t.Error("the second port's subnet isn't kept once")
	}
	virtual := linkedMember("fe80::9")
	if virtual.Inventory.Adapters[0].PCIe.Virtual = true; atlas.lacks(virtual) || !atlas.lacks(stranger) {
		t.Error("a virtual function is taken for a physical one")
	}
	if atlas.add([]Subnet{{Duplicates: []Duplicate{{GUID: 1}}}}); atlas.lacks(stranger) {
		t.Error("a duplicate that a walk met is missed")
	}
}

func TestAWalkThatHangsIsLeftBehind(t *testing.T) {
	_, err := walkWithin(t.Context(), time.Millisecond, func(context.Context) ([]Subnet, error) {
		<-t.Context().Done()
		return nil, nil
	})
	if !errors.Is(err, errWalkStalled) {
		t.Errorf("got %v", err)
	}
}

func TestAgentsThatHangInWalksShareOneBudget(t *testing.T) {
	t.Parallel()
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer hung.Close()
	client := agentapi.NewClient(nil, nil)
	defer client.Close()
	members := []*member{linkedMember("fe80::2"), linkedMember("fe80::3"), linkedMember("fe80::4")}
	for _, m := range members {
		m.Inventory.BootID = "one machine"
		m.agent = client.Agent(hung.Listener.Addr().String())
	}
	noFabric := func(context.Context) ([]Subnet, error) { return nil, errors.ErrUnsupported }
	_, unwalked := surveySubnets(t.Context(), members, noFabric, 4*time.Second)
	findings := Check(&Snapshot{Hosts: []Host{members[0].Host, members[1].Host, members[2].Host}})
	if len(findings) != 1 || findings[0].ID != "agent-slow" || len(findings[0].Places) != 1 || !strings.Contains(unwalked, "couldn't walk") {
		t.Errorf("got %+v, and %q", findings, unwalked)
	}
}
