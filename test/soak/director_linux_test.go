package soak

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// The heap has pools and tables that fill up slowly, and the runtime keeps what it likes.
const heapSlackKiB, residentSlackKiB = 4 << 10, 32 << 10

// A director starts the members, makes the faults, and judges what it hears.
type director struct {
	t       *testing.T
	role    rig.Role
	over    transport
	seed    uint64
	began   instant
	network *network

	processes [members]*rig.Process
	lives     [members]uint64
	awake     set // neither dead nor frozen
	standing  order
	latest    [members]status
	baseline  [elders]holdings

	faults, stalls []fault
	incidents      []incident // that are yet to be judged

	done             map[string]int
	checked          int64
	byFault, byStall int // incidents
}

func direct(t *testing.T, role rig.Role, over transport, seed uint64) {
	d := &director{t: t, role: role, over: over, seed: seed, began: now(), network: newNetwork(t, over), done: map[string]int{}}
	d.warmUp()
	for round := 1; round == 1 || now()-d.began < *duration; round++ {
		d.standing = order{Proof: d.standing.Proof}
		d.prove()
		for _, w := range planRound(seed, round) {
			d.keepPace()
			d.strike(w)
			d.prove()
		}
		d.rest()
		d.compareHoldings(round)
	}
	d.ask(order{Quiet: true, Leave: true}, everyone)
	var exercises int
	for _, n := range d.done {
		exercises += n
	}
	d.say("%d exercises, %d MiB checked, %d faults; %d errors from those, and %d from a starved member",
		exercises, d.checked>>20, len(d.faults), d.byFault, d.byStall)
}

func (d *director) say(format string, args ...any) {
	fmt.Printf("%s %7.2fs  %s\n", d.over, (now() - d.began).Seconds(), fmt.Sprintf(format, args...))
}

func (d *director) start(member int) {
	d.lives[member]++
	p := d.role.StartBy(d.network.hosts[member].Start, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0 halt_on_error=1") // or a kill would hide the report
	})
	seed := rand.NewPCG(d.seed, d.lives[member]<<32|uint64(member)).Uint64()
	rig.Tell(p.Pipe, casting{Over: d.over, Number: member, LifeSeed: seed, Cores: *cores / members})
	p.Await()
	d.processes[member] = p
	d.awake |= only(member)
}

// ask gives some members an order, and notes their answers.
func (d *director) ask(o order, some set) {
	for _, member := range some.list() {
		rig.Tell(d.processes[member].Pipe, o)
	}
	for _, member := range some.list() {
		s := rig.Hear[status](d.processes[member].Pipe)
		d.latest[member], d.incidents, d.checked = s, append(d.incidents, s.Incidents...), d.checked+s.Checked
		for _, stall := range s.Stalls {
			d.stalls = append(d.stalls, fault{freeze, only(member), stall})
		}
		for name, n := range s.Done {
			d.done[name] += n
		}
	}
}

// await repeats the standing order until no member is behind. It reports a hang with what those are doing.
func (d *director) await(what string, behind func() set) {
	for start := now(); ; time.Sleep(50 * time.Millisecond) {
		d.ask(d.standing, d.awake)
		late := behind()
		if late == 0 {
			return
		}
		if now()-start > *patience {
			d.ask(order{Quiet: d.standing.Quiet, Proof: d.standing.Proof, Explain: true}, late&d.awake)
			var report strings.Builder
			for _, member := range (late & d.awake).list() {
				fmt.Fprintf(&report, "\nMember %d has %v.\n%s", member, d.latest[member].Holdings, d.latest[member].Details)
			}
			for _, i := range d.incidents[max(0, len(d.incidents)-members):] {
				fmt.Fprintf(&report, "\nA recent error: %s", d.describe(i))
			}
			d.t.Fatalf("members %v waited in vain for %v until %s\n%s", late.list(), *patience, what, &report)
		}
	}
}

func those(among set, condition func(member int) bool) (some set) {
	for _, member := range among.list() {
		if condition(member) {
			some |= only(member)
		}
	}
	return some
}

// warmUp has every exercise done, so that the members have made what they make at first need.
func (d *director) warmUp() {
	for member := range members {
		d.start(member)
	}
	d.prove()
	if len(d.done) < len(exercises) {
		d.t.Fatalf("the first proofs have had only %v", d.done)
	}
	d.rest()
	d.standing.Count = true
	var steady [elders]int
	d.await("what they hold is steady", func() set {
		return those(only(elders)-1, func(member int) bool {
			held := d.latest[member].Holdings
			if steady[member]++; held.Census != d.baseline[member].Census {
				steady[member] = 0
			}
			d.baseline[member] = held
			return steady[member] < 2
		})
	})
	for member, held := range d.baseline {
		d.say("after the warm-up, member %d has %v", member, held)
	}
}

// keepPace lets the members of a long run make up for the processor time that they have overdrawn.
func (d *director) keepPace() {
	var debt time.Duration
	for _, s := range d.latest {
		debt -= s.Credit
	}
	if *duration > 0 {
		time.Sleep(min(time.Duration(float64(debt) / *cores), rig.Patience) + time.Second)
	}
}

func (d *director) strike(w wave) {
	rush := d.standing
	for _, f := range w.faults {
		rush.Rush |= f.victims
	}
	d.ask(rush, everyone)
	time.Sleep(w.rush)
	for i := range w.faults {
		w.faults[i].From = now()
		d.inflict(w.faults[i])
	}
	struck := now()
	d.ask(d.standing, d.awake)
	time.Sleep(w.length)
	if w.lasting {
		d.await(fmt.Sprint("they have given up the victims of ", w.faults), func() set { return d.stillTrusting(w.faults, struck) })
	}
	for _, f := range slices.Backward(w.faults) {
		d.heal(f)
		f.Until = now()
		d.faults = append(d.faults, f)
		d.say("%v, for %v", f, (f.Until - f.From).Round(time.Millisecond))
	}
}

func (d *director) inflict(f fault) {
	switch victim := f.victims.list()[0]; f.kind {
	case kill:
		d.processes[victim].Kill()
		d.awake &^= f.victims
	case freeze:
		d.processes[victim].Freeze()
		d.awake &^= f.victims
	case partition:
		d.network.partition(f.victims)
	case hangUp:
		d.ask(order{Proof: d.standing.Proof, HangUp: true}, f.victims)
	}
}

func (d *director) heal(f fault) {
	switch victim := f.victims.list()[0]; f.kind {
	case kill:
		d.start(victim)
	case freeze:
		d.processes[victim].Thaw()
		d.awake |= f.victims
	case partition:
		d.network.heal(f.victims)
	case hangUp:
	}
}

// stillTrusting returns the members that haven't finished with a connection that the faults have severed.
func (d *director) stillTrusting(faults []fault, struck instant) set {
	return those(d.awake, func(member int) bool {
		return those(everyone, func(partner int) bool {
			began := d.latest[member].Oldest[partner]
			return began != 0 && began < struck && slices.ContainsFunc(faults, func(f fault) bool { return f.severs(d.over, member, partner) })
		}) != 0
	})
}

func (d *director) prove() {
	d.standing.Proof++
	d.await("every pair works", func() (late set) {
		for member := range members {
			for partner, proved := range d.latest[member].Proved {
				if dials(member, partner) && proved < d.standing.Proof {
					late |= only(member) | only(partner)
				}
			}
		}
		return late
	})
}

// rest brings the members to a quiet point, at which no error is still to come, and judges those so far.
func (d *director) rest() {
	d.standing.Quiet = true
	d.await("they are quiet", func() set {
		return those(everyone, func(member int) bool { return !d.latest[member].Resting })
	})
	d.ask(d.standing, everyone) // for the stalls that were just ending
	for _, i := range d.incidents {
		explains := func(f fault) bool { return f.explains(d.over, i) }
		switch {
		case slices.ContainsFunc(d.faults, explains):
			d.byFault++
		case slices.ContainsFunc(d.stalls, explains):
			d.byStall++
			d.say("put down to starvation: %s", d.describe(i))
		default:
			d.t.Errorf("no fault explains this: %s", d.describe(i))
		}
	}
	if d.incidents = nil; d.t.Failed() {
		d.t.FailNow()
	}
}

func (d *director) describe(i incident) string {
	return fmt.Sprintf("member %d at %.2fs, connected with %d since %.2fs: %s",
		i.Member, (i.Connection.Until - d.began).Seconds(), i.Partner, (i.Connection.From - d.began).Seconds(), i.Text)
}

func (d *director) compareHoldings(round int) {
	d.standing.Count = true
	d.await(fmt.Sprint("they hold no more than after the warm-up: ", d.baseline), func() set {
		return those(only(elders)-1, func(member int) bool {
			held, base := d.latest[member].Holdings, d.baseline[member]
			return !held.Within(base.Census) || held.HeapKiB > base.HeapKiB+heapSlackKiB ||
				held.ResidentKiB > base.ResidentKiB+residentSlackKiB && !rig.UnderRaceDetector() // which has memory of its own
		})
	})
	for member, s := range d.latest[:elders] {
		moves := ""
		if d.over == shared {
			moves = fmt.Sprintf("; %d promotions and %d demotions so far", s.Promotions, s.Demotions)
		}
		d.say("after round %d, member %d has %v%s", round, member, s.Holdings, moves)
	}
}
