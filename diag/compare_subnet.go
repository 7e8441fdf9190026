package diag

import "fmt"

// subnetParts ignores which subnet a node is in, and the port that a walk began at.
func subnetParts(snapshot *Snapshot) []part {
	var parts []part
	index := map[GUID]int{}
	for _, subnet := range snapshot.Subnets {
		for _, node := range subnet.Nodes {
			at := Change{Host: node.Description, GUID: node.GUID}
			if _, seen := index[node.GUID]; !seen { // an adapter may have a port in each
				index[node.GUID] = len(parts)
				parts = append(parts, at.part("node", partPresent, at.part("description", node.Description)))
			}
		}
		add := func(end LinkEnd, what, value string, within ...[2]string) {
			i, ok := index[end.GUID]
			if !ok {
				return
			}
			at := parts[i].at
			at.Port = end.Port
			p := at.part(what, value)
			for _, inner := range within {
				p.within = append(p.within, at.part(inner[0], inner[1]))
			}
			parts[i].within = append(parts[i].within, p)
		}
		for _, link := range subnet.Links {
			far := fmt.Sprintf("to %v port %d", link.Ends[1].GUID, link.Ends[1].Port)
			add(link.Ends[0], "link", far, [2]string{"link_rate", fmt.Sprintf("%dX %s", link.Width, link.Speed)})
		}
		for _, manager := range subnet.Managers {
			add(manager.At, "subnet_manager", manager.State)
		}
	}
	return parts
}
