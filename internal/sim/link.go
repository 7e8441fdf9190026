package sim

import "time"

// A Packet is what a link carries. Nobody may change its bytes once it is sent, since duplicates share them.
type Packet struct {
	Bytes []byte
	// Marked means that it has met congestion.
	Marked bool
}

// A Path takes packets to one destination.
type Path func(Packet)

// Conditions are what a link does to packets. The zero value delivers them all at once.
type Conditions struct {
	// Bandwidth is in bytes a second. With zero there is no limit, and so no queue.
	Bandwidth float64
	// Queue is how many packets may be waiting for the bandwidth, and one that finds Mark of them is
	// marked. Zero is no limit.
	Queue, Mark int
	// A packet then takes Delay and up to Jitter more, but doesn't overtake.
	Delay, Jitter time.Duration

	// Loss is the share of packets that vanish, in runs of up to Burst.
	Loss  float64
	Burst int
	// Reorder is the share of packets that come up to Lag late, and Duplicate of those that also come on time.
	Reorder, Duplicate float64
	Lag                time.Duration
}

// Counters says what became of a link's packets.
type Counters struct {
	// Sent counts all that were offered, Lost those that chance, a filter or a partition took, and
	// Overflowed those that found the queue full.
	Sent, Lost, Overflowed int
	Marked                 int
}

// A Link carries packets one way. Any number of paths may share it, and its fields may change at any time.
type Link struct {
	Conditions
	Counters
	// Drop, if not nil, sees every packet that is offered, and picks some to lose.
	Drop func(Packet) bool

	world      *World
	departures []time.Duration // of the packets in the queue
	arrival    time.Duration   // of the last packet that kept its place
	burst      int             // packets still to lose
	healed     time.Duration
}

// NewLink returns an idle link.
func (w *World) NewLink(c Conditions) *Link { return &Link{Conditions: c, world: w} }

// To returns the path over this link, and on by next.
func (l *Link) To(next Path) Path { return func(p Packet) { l.carry(p, next) } }

// Partition has the links lose whatever is sent for a while.
func Partition(span time.Duration, links ...*Link) {
	for _, l := range links {
		l.healed = max(l.healed, l.world.now+span)
	}
}

func (l *Link) carry(p Packet, next Path) {
	w := l.world
	if l.Sent++; l.Drop != nil && l.Drop(p) || w.now < l.healed || l.unlucky() {
		l.Lost++
		return
	}
	departure, ok := l.enqueue(&p)
	if !ok {
		l.Overflowed++
		return
	}
	l.arrival = max(l.arrival, departure+l.Delay+w.UpTo(l.Jitter))
	delay, deliver := l.arrival-w.now, func() { next(p) }
	if w.Chance(l.Duplicate) {
		w.After(delay+w.UpTo(l.Lag), deliver)
	}
	if w.Chance(l.Reorder) {
		delay += w.UpTo(l.Lag)
	}
	w.After(delay, deliver)
}

func (l *Link) unlucky() bool {
	longest := max(l.Burst, 1)
	mean := float64(longest+1) / 2
	if l.burst == 0 && l.world.Chance(l.Loss/(mean*(1-l.Loss)+l.Loss)) { // so that Loss is the share in all
		l.burst = 1 + l.world.IntN(longest)
	}
	if l.burst == 0 {
		return false
	}
	l.burst--
	return true
}

// enqueue returns when the packet will have left, unless there is no room for it.
func (l *Link) enqueue(p *Packet) (departure time.Duration, ok bool) {
	departure = l.world.now
	if l.Bandwidth == 0 {
		return departure, true
	}
	for len(l.departures) > 0 && l.departures[0] <= l.world.now {
		l.departures = l.departures[1:]
	}
	waiting := len(l.departures)
	if l.Queue > 0 && waiting >= l.Queue {
		return 0, false
	}
	if l.Mark > 0 && waiting >= l.Mark {
		p.Marked = true
		l.Marked++
	}
	if waiting > 0 {
		departure = l.departures[waiting-1]
	}
	departure += time.Duration(float64(len(p.Bytes)) * float64(time.Second) / l.Bandwidth)
	l.departures = append(l.departures, departure)
	return departure, true
}
