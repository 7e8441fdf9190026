//go:build linux

package shm

import (
	"testing"
	"time"
)

// A pacedLane is a lane in virtual time, whose reader takes fragments of a MiB.
type pacedLane struct {
	pace    pace
	untaken []way
	now     time.Duration
	// cannotLend makes byReading two copies, as it is for a stream.
	cannotLend bool
}

// play sends 32 GiB, and returns the share that went each way. The sender waits when it has lent a window
// of fragments, until a batch of them has been taken. The arena holds one.
func (l *pacedLane) play(perByte [ways]float64, window, batch int) (shares [ways]float64) {
	const fragments, size = 32 << 10, 1 << 20
	for range fragments {
		keep := len(l.untaken)
		if l.pace.way != byReading {
			keep = 0
		} else if keep >= window {
			keep = window - batch
		}
		for ; len(l.untaken) > keep; l.untaken = l.untaken[1:] {
			l.now += time.Duration(perByte[l.untaken[0]] * size)
		}
		l.untaken = append(l.untaken, l.pace.way)
		if shares[l.pace.way] += 1.0 / fragments; l.pace.note(size, l.pace.way != byReading || l.cannotLend) {
			l.pace.look(len(l.untaken)*size, l.now)
		}
	}
	return shares
}

func TestPaceFollowsTheFastestWay(t *testing.T) {
	for _, sender := range []struct{ window, batch int }{{1, 1}, {4, 1}, {32, 1}, {32, 32}, {100, 50}} {
		var l pacedLane
		for _, phase := range []struct {
			name    string
			perByte [ways]float64
			want    way
		}{
			{"near cores", [ways]float64{0.1, 0.05, 0.07}, throughCaches},
			{"far cores", [ways]float64{0.1, 0.2, 0.07}, throughMemory},
			{"busy memory", [ways]float64{0.1, 0.2, 0.3}, byReading},
			{"two cores gain a twentieth", [ways]float64{0.1, 0.095, 0.095}, byReading},
			{"near again", [ways]float64{0.1, 0.05, 0.07}, throughCaches},
		} {
			if shares := l.play(phase.perByte, sender.window, sender.batch); shares[phase.want] < 0.7 {
				t.Errorf("%+v, %s: the ways had shares of %.2f, but way %d is the best", sender, phase.name, shares, phase.want)
			}
		}
	}
}

func TestPaceFavoursReadingOnlyIfItTakesOneCopy(t *testing.T) {
	l := pacedLane{cannotLend: true}
	if shares := l.play([ways]float64{0.1, 0.1, 0.095}, 1, 1); shares[throughMemory] < 0.7 {
		t.Errorf("the ways had shares of %.2f, but all take two copies and the last is the fastest", shares)
	}
}
