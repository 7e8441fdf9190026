package topology

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/diag"
)

// labels has the words for the parts of all subnets, which the text and the drawing share.
type labels struct {
	names  map[diag.GUID]string
	faults map[diag.LinkEnd][]string // IDs of findings
}

func (r *Report) labels() labels {
	l := labels{map[diag.GUID]string{}, map[diag.LinkEnd][]string{}}
	for _, subnet := range r.Subnets {
		for _, node := range subnet.Nodes {
			l.names[node.GUID] = node.Description
		}
	}
	for _, finding := range r.Findings {
		for _, place := range finding.Places {
			end := diag.LinkEnd{GUID: place.GUID, Port: place.Port}
			l.faults[end] = append(l.faults[end], finding.ID)
		}
	}
	return l
}

func (l labels) name(guid diag.GUID) string { return cmp.Or(l.names[guid], guid.String()) }

// faultsAt returns the findings at any of the ports, each once.
func (l labels) faultsAt(ends ...diag.LinkEnd) (ids []string) {
	for _, end := range ends {
		ids = append(ids, l.faults[end]...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func modeOf(link diag.Link) string { return fmt.Sprintf("%dX %s", link.Width, link.Speed) }

func (m Member) port() string {
	if m.Adapter == "" {
		return ""
	}
	return fmt.Sprintf("%s port %d", m.Adapter, m.Port)
}

// ifKnown formats a figure, unless it is zero.
func ifKnown[T int | uint16 | float64](format string, figure T) string {
	if figure == 0 {
		return ""
	}
	return fmt.Sprintf(format, figure)
}
