package soak

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// This file plans the faults, and says what each may cause.

type faultKind string

const (
	kill      faultKind = "kill" // and restart
	freeze    faultKind = "freeze"
	partition faultKind = "partition"
	hangUp    faultKind = "hang up"
)

// A freeze or a partition that is shorter than harmless is far within every timeout, and so explains no error.
const harmless = 500 * time.Millisecond

type fault struct {
	kind    faultKind
	victims set
	span    // once it has been made
}

func (f fault) String() string { return fmt.Sprint(f.kind, " ", f.victims.list()) }

// A wave is faults that strike together, while their victims are at full speed.
type wave struct {
	faults  []fault
	rush    time.Duration // beforehand
	length  time.Duration
	lasting bool // it goes on until the victims have been given up
}

// planRound depends on nothing but its arguments.
func planRound(seed uint64, round int) (waves []wave) {
	random := rand.New(rand.NewPCG(seed, uint64(round)))
	upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
	plan := func(lasting bool, kinds ...faultKind) {
		w := wave{rush: upTo(100 * time.Millisecond), length: upTo(harmless / 2), lasting: lasting}
		var taken set
		pick := func(first int) set {
			free := (everyone &^ taken >> first << first).list()
			victim := only(free[random.IntN(len(free))])
			taken |= victim
			return victim
		}
		for _, kind := range kinds {
			f := fault{kind: kind}
			switch kind {
			case kill:
				f.victims = pick(elders)
			case partition:
				for range 1 + random.IntN(3) {
					f.victims |= pick(spared)
				}
			default:
				f.victims = pick(spared)
			}
			w.faults = append(w.faults, f)
		}
		waves = append(waves, w)
	}

	for _, kind := range []faultKind{kill, freeze, partition, hangUp} {
		plan(false, kind)
	}
	var lasting []faultKind
	for i, kind := range []faultKind{kill, freeze, partition} {
		if round == 1 || round%3 == i || random.IntN(2) == 0 {
			lasting = append(lasting, kind)
		}
	}
	plan(true, lasting...)
	if round > 1 { // some freezes and partitions end just as the timeouts do
		plan(false, freeze, partition)
		waves[len(waves)-1].length = silence/2 + upTo(silence/2)
	}
	random.Shuffle(len(waves), func(i, j int) { waves[i], waves[j] = waves[j], waves[i] })
	return waves
}

// severs reports whether the fault ends a connection between two members, if it lasts.
func (f fault) severs(over transport, a, b int) bool {
	if f.kind == partition {
		return over != shm && f.victims.has(a) != f.victims.has(b)
	}
	return f.victims.has(a) || f.victims.has(b)
}

func (f fault) explains(over transport, i incident) bool {
	switch {
	case !f.overlaps(i.Connection):
		return false
	case f.kind == partition && over == shm:
		return i.Dialling
	case (f.kind == freeze || f.kind == partition) && f.Until-f.From < harmless:
		return false
	}
	return i.Partner == unknown || f.severs(over, i.Member, i.Partner)
}
