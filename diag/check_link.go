package diag

import (
	"fmt"
	"strings"

	"github.com/darter-rdma/darter/internal/diag/counter"
	"github.com/darter-rdma/darter/internal/wire/mad"
)

// pastErrorLimit is how many errors a link may have had. Plugging it in, or starting a host, causes a few.
const pastErrorLimit = 10

// cableCounters are those whose past says something about a cable. Every restart of a host downs its link,
// and has packets for it discarded.
var cableCounters = []mad.Counter{mad.SymbolErrors, mad.LinkRecoveries, mad.RcvErrors, mad.LinkIntegrityErrors, mad.BufferOverruns}

// troubleCounters returns the error counters that stand still in a healthy fabric.
func troubleCounters() (counters []mad.Counter) {
	for c := range mad.XmitData {
		if !counter.Benign(c.String()) {
			counters = append(counters, c)
		}
	}
	return counters
}

func (x *subnetIndex) inactiveLinks() (places []Place) {
	if len(x.masters()) == 0 { // then that is the finding
		return nil
	}
	for _, link := range x.Links {
		for _, end := range link.Ends {
			if state := x.ports[end].State; state == mad.Init.String() || state == mad.Armed.String() {
				places = append(places, x.place(end, "in the state "+state))
				break
			}
		}
	}
	return places
}

// A linkMode is a width and a speed.
type linkMode struct {
	width int
	speed mad.Speed
}

func (l Link) mode() linkMode     { return linkMode{l.Width, mad.SpeedNamed(l.Speed)} }
func (m linkMode) gbps() float64  { return float64(m.width) * m.speed.Gbps() }
func (m linkMode) String() string { return fmt.Sprintf("%dX %v", m.width, m.speed) }

// capability returns the most that both ends of a link support.
func (x *subnetIndex) capability(link Link) linkMode {
	a, b := x.ports[link.Ends[0]], x.ports[link.Ends[1]]
	return linkMode{min(a.MaxWidth, b.MaxWidth), min(mad.SpeedNamed(a.MaxSpeed), mad.SpeedNamed(b.MaxSpeed))}
}

// linksBelowPar returns the links that fall short in one way. Ports often support more than their sockets and
// cables can carry, so par is the best that the subnet's links of the same capability achieve. But nobody wants one lane.
func (x *subnetIndex) linksBelowPar(short func(actual, par linkMode) bool) (places []Place) {
	best := map[linkMode]linkMode{}
	for _, link := range x.Links {
		if capability := x.capability(link); link.mode().gbps() > best[capability].gbps() {
			best[capability] = link.mode()
		}
	}
	for _, link := range x.Links {
		actual, capability := link.mode(), x.capability(link)
		par := best[capability]
		if par.width == 1 {
			par.width = min(capability.width, 4)
		}
		if capability.gbps() > 0 && actual.gbps() > 0 && actual.gbps() < par.gbps() && short(actual, par) {
			places = append(places, x.place(link.Ends[0], fmt.Sprintf("runs at %v, and could at %v", actual, par)))
		}
	}
	return places
}

func (x *subnetIndex) narrowLinks() []Place {
	return x.linksBelowPar(func(actual, par linkMode) bool { return actual.width < par.width })
}

func (x *subnetIndex) slowLinks() []Place {
	return x.linksBelowPar(func(actual, par linkMode) bool { return actual.speed < par.speed })
}

// portsWith returns the ports that have some evidence in any of the counters.
func (x *subnetIndex) portsWith(counters []mad.Counter, evidence func(c mad.Counter, value, rise uint64) string) (places []Place) {
	for _, end := range x.ends {
		port := x.ports[end]
		var seen []string
		for _, c := range counters {
			if value := port.Counters[c.String()]; value != nil {
				if text := evidence(c, *value, port.Rises[c.String()]); text != "" {
					seen = append(seen, text)
				}
			}
		}
		if len(seen) > 0 {
			lid := max(port.LID, x.ports[LinkEnd{end.GUID, 0}].LID) // the cures need it
			places = append(places, x.place(end, fmt.Sprintf("%s, at LID %d", strings.Join(seen, ", "), lid)))
		}
	}
	return places
}

func (x *subnetIndex) risingErrors() []Place {
	return x.portsWith(troubleCounters(), func(c mad.Counter, value, rise uint64) string {
		if rise == 0 {
			return ""
		}
		return fmt.Sprintf("%v rose by %d to %d", c, rise, value)
	})
}

func (x *subnetIndex) pastErrors() []Place {
	return x.portsWith(cableCounters, func(c mad.Counter, value, rise uint64) string {
		if value <= pastErrorLimit || value == c.Max() || rise > 0 {
			return ""
		}
		return fmt.Sprintf("%v is %d", c, value)
	})
}

func (x *subnetIndex) saturatedCounters() []Place {
	return x.portsWith(troubleCounters(), func(c mad.Counter, value, _ uint64) string {
		if value != c.Max() {
			return ""
		}
		return fmt.Sprintf("%v is stuck at %d", c, value)
	})
}
