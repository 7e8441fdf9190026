package topology

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/printable"
)

const faulty = `color="#d1242f", fontcolor="#d1242f", penwidth=2`

var graphvizEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// quote returns a string of Graphviz that shows those lines that aren't empty, whatever they hold.
func quote(lines ...string) string {
	var shown []string
	for _, line := range lines {
		if line != "" {
			shown = append(shown, graphvizEscapes.Replace(printable.Line(line)))
		}
	}
	return `"` + strings.Join(shown, `\n`) + `"`
}

// WriteGraphviz writes a graph for dot, with the hosts on the right. Faults are red.
func (r *Report) WriteGraphviz(w io.Writer) error {
	var text strings.Builder
	text.WriteString(`graph fabric {
	graph [rankdir=LR, ranksep=2, nodesep=0.12, fontname=Helvetica];
	node [shape=box, style=rounded, height=0.3, fontname=Helvetica, fontsize=11];
	edge [color="#8c959f", fontname=Helvetica, fontsize=9];
`)
	labels := r.labels()
	for i, subnet := range r.Subnets {
		drawSubnet(&text, i, &subnet, labels)
	}
	for i, network := range r.Networks {
		fmt.Fprintf(&text, "\tnetwork%d [label=%s, shape=ellipse, style=dashed];\n", i, quote(network.Name))
		for j, m := range network.Members {
			fmt.Fprintf(&text, "\tmember%d_%d [label=%s];\n", i, j, quote(m.Host, m.port()))
			fmt.Fprintf(&text, "\tnetwork%d -- member%d_%d [label=%s];\n", i, i, j, quote(ifKnown("%g Gb/s", m.Rate)))
		}
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&text, "\t// note: %s\n", quote(note))
	}
	text.WriteString("}\n")
	_, err := io.WriteString(w, text.String())
	return err
}

func drawSubnet(w io.Writer, index int, subnet *diag.Subnet, labels labels) {
	id := func(guid diag.GUID) string { return fmt.Sprintf(`"%d/%v"`, index, guid) } // an adapter can be in two subnets
	for _, node := range subnet.Nodes {
		style := "style=rounded"
		if node.Kind == "switch" {
			style = `style=filled, fillcolor="#ddf4ff"`
		}
		faults := labels.faultsAt(diag.LinkEnd{GUID: node.GUID})
		if len(faults) > 0 {
			style += ", " + faulty
		}
		fmt.Fprintf(w, "\t%s [label=%s, tooltip=%s, %s];\n",
			id(node.GUID), quote(append([]string{labels.name(node.GUID)}, faults...)...), quote(node.GUID.String()), style)
	}
	tiers := tiersOf(subnet)
	for _, link := range subnet.Links {
		if tiers[link.Ends[0].GUID] < tiers[link.Ends[1].GUID] { // dot puts an edge's first end first
			slices.Reverse(link.Ends[:])
		}
		a, b := link.Ends[0], link.Ends[1]
		ports := fmt.Sprintf("port %d to port %d", a.Port, b.Port)
		fmt.Fprintf(w, "\t%s -- %s [tooltip=%s", id(a.GUID), id(b.GUID), quote(ports, modeOf(link)))
		if faults := labels.faultsAt(a, b); len(faults) > 0 {
			fmt.Fprintf(w, ", label=%s, %s", quote(append([]string{ports + ", " + modeOf(link)}, faults...)...), faulty)
		}
		fmt.Fprintln(w, "];")
	}
}

// tiersOf gives each node the number of links to the nearest that is no switch.
func tiersOf(subnet *diag.Subnet) map[diag.GUID]int {
	neighbours := map[diag.GUID][]diag.GUID{}
	for _, link := range subnet.Links {
		a, b := link.Ends[0].GUID, link.Ends[1].GUID
		neighbours[a], neighbours[b] = append(neighbours[a], b), append(neighbours[b], a)
	}
	tiers := map[diag.GUID]int{}
	var queue []diag.GUID
	for _, node := range subnet.Nodes {
		if node.Kind != "switch" {
			tiers[node.GUID], queue = 0, append(queue, node.GUID)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, next := range neighbours[queue[0]] {
			if _, seen := tiers[next]; !seen {
				tiers[next], queue = tiers[queue[0]]+1, append(queue, next)
			}
		}
	}
	return tiers
}
