package handshake

import (
	"cmp"
	"fmt"
)

// This file pairs the dialer's transports with the listener's routes.

// routeOf returns the index of the offer's best route for a transport, or -1. A route that is shut
// is better than none, for the sake of its reason.
func (d *dialing) routeOf(t *Transport) int {
	best, highest := -1, -1
	for i, route := range d.offer.Routes {
		rank := 0
		for _, merit := range [...]bool{route.Obstacle == "", route.Insisted, route.Transport == t.Name} {
			if rank *= 2; merit {
				rank++
			}
		}
		if d.pairs(t, i) && rank > highest {
			best, highest = i, rank
		}
	}
	return best
}

// pairs reports whether a transport may meet a route. An adapter meets a device in software only
// if its own end insists on it.
func (d *dialing) pairs(t *Transport, index int) bool {
	route, last := &d.offer.Routes[index], index == len(d.offer.Routes)-1
	switch {
	case d.isFirst(t, index):
		return true
	case route.Wire == "" || t.wire() == "":
		return route.Transport == t.Name && !last
	case route.Wire != t.wire():
		return false
	case d.config.insistsOnAdapter(t):
		return true
	}
	return !last && (route.Transport == t.Name || route.Adapter && (route.Insisted || t.isAdapter()))
}

// isFirst reports whether a transport and a route are the two ends of the first connection.
func (d *dialing) isFirst(t *Transport, index int) bool {
	return t == d.config.first() && index == len(d.offer.Routes)-1
}

// obstacle says why the ends' configurations rule a transport out, or is empty.
func (d *dialing) obstacle(t *Transport) string {
	own, index := d.config.obstacle(t, dialer), d.routeOf(t)
	if own != "" || index < 0 {
		return cmp.Or(own, d.otherWire(t), "the listener doesn't have it")
	}
	switch route := &d.offer.Routes[index]; {
	case route.Obstacle != "":
		return cmp.Or(d.otherWire(t), route.Obstacle)
	case d.config.Confidential && !route.Confidential:
		return inClear(dialer)
	case d.offer.Confidential && !t.Device.Capabilities().Confidential:
		return inClear(listener)
	}
	return ""
}

// otherWire says that the listener's transport of the same name can't meet t, or is empty.
func (d *dialing) otherWire(t *Transport) (reason string) {
	for _, route := range d.offer.Routes {
		if route.Transport == t.Name && route.Wire != t.wire() && route.Wire != "" && t.wire() != "" {
			return fmt.Sprintf("the dialer's speaks %s, and the listener's %s", t.wire(), route.Wire)
		}
	}
	return ""
}
