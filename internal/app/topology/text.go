package topology

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/printable"
)

// A table is text whose cells are aligned, and safe for a terminal.
type table struct{ *tabwriter.Writer }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable.Line(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\v")) // unlike a tab, it lets an empty column vanish
}

// WriteText lists each switch with its cables, and then the other networks with their ports.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	t := table{tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)}
	labels := r.labels()
	for _, subnet := range r.Subnets {
		t.subnet(&subnet, labels)
	}
	for _, network := range r.Networks {
		t.network(network)
	}
	for _, finding := range r.Findings {
		t.row(fmt.Sprintf("%s: %s", finding.ID, finding.Summary))
	}
	for _, note := range r.Notes {
		t.row("note: " + note)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	var trimmed strings.Builder
	for line := range strings.Lines(strings.TrimSpace(text.String())) {
		fmt.Fprintln(&trimmed, strings.TrimRight(line, " \n"))
	}
	_, err := io.WriteString(w, trimmed.String())
	return err
}

func (t table) subnet(subnet *diag.Subnet, labels labels) {
	kinds := map[string]int{}
	lids := map[diag.LinkEnd]uint16{}
	for _, node := range subnet.Nodes {
		kinds[node.Kind]++
		for _, port := range node.Ports {
			lids[diag.LinkEnd{GUID: node.GUID, Port: port.Number}] = port.LID
		}
	}
	t.row(fmt.Sprintf("InfiniBand, from %s port %d (switches: %d, adapters: %d, routers: %d, links: %d)", labels.name(subnet.Origin.GUID),
		subnet.Origin.Port, kinds["switch"], kinds["adapter"], kinds["router"], len(subnet.Links)))
	for _, m := range subnet.Managers {
		t.row("  manager", fmt.Sprintf("%s port %d", labels.name(m.At.GUID), m.At.Port), m.State, fmt.Sprint("priority ", m.Priority))
	}
	cables := map[diag.GUID][]diag.Link{} // with the node's own end first
	for _, link := range subnet.Links {
		for range link.Ends {
			cables[link.Ends[0].GUID] = append(cables[link.Ends[0].GUID], link)
			slices.Reverse(link.Ends[:])
		}
	}
	for _, node := range subnet.Nodes {
		if node.Kind != "switch" && kinds["switch"] > 0 { // it is in its switch's list
			continue
		}
		t.row()
		itself := diag.LinkEnd{GUID: node.GUID}
		t.row(fmt.Sprintf("%s %s  %v  %s  %s", node.Kind, node.Description, node.GUID,
			ifKnown("LID %d", lids[itself]), strings.Join(labels.faultsAt(itself), ", ")))
		slices.SortFunc(cables[node.GUID], func(a, b diag.Link) int { return a.Ends[0].Port - b.Ends[0].Port })
		for _, link := range cables[node.GUID] {
			near, far := link.Ends[0], link.Ends[1]
			t.row(fmt.Sprintf("%5d", near.Port), modeOf(link), fmt.Sprintf("%s port %d", labels.name(far.GUID), far.Port),
				far.GUID.String(), ifKnown("LID %d", lids[far]), strings.Join(labels.faultsAt(near, far), ", "))
		}
	}
	t.row()
}

func (t table) network(network Network) {
	t.row(network.Name)
	for _, m := range network.Members {
		var addresses []string
		for _, address := range m.Addresses {
			addresses = append(addresses, address.String())
		}
		t.row("  "+m.Host, m.port(), m.State, ifKnown("%g Gb/s", m.Rate), m.Interface, ifKnown("MTU %d", m.MTU), strings.Join(addresses, " "))
	}
	t.row()
}
