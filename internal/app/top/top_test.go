package top_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/top"
	"github.com/darter-rdma/darter/internal/rig"
)

// A cluster has hosts with two ports each. On each, host i sends i MB a second and receives 1 MB.
type cluster struct {
	hosts   int
	began   time.Time
	adapter string
	alter   func(second int, samples []diag.HostSample)
}

func newCluster(hosts int) *cluster {
	return &cluster{hosts: hosts, began: time.Now(), adapter: "mlx5_0"}
}

func (c *cluster) Sample(context.Context) ([]diag.HostSample, error) {
	samples := make([]diag.HostSample, c.hosts)
	wordsOfMegabyte := uint64(time.Since(c.began) / (4 * time.Microsecond))
	for i := range samples {
		sample := &diag.Sample{Time: time.Now()}
		for port := range 2 {
			sample.Ports = append(sample.Ports, diag.PortSample{Adapter: c.adapter, Port: port + 1, Counters: diag.Counters{
				"port_xmit_data": new(uint64(i+1) * wordsOfMegabyte), "port_rcv_data": new(wordsOfMegabyte),
			}})
		}
		samples[i] = diag.HostSample{Name: fmt.Sprintf("node%02d", i+1), Sample: sample}
	}
	if c.alter != nil {
		c.alter(int(time.Since(c.began).Seconds()), samples)
	}
	return samples, nil
}

func updates(t *testing.T, c *cluster, n int) (all []*top.Update) {
	for update, err := range top.Updates(t.Context(), c, time.Second) {
		rig.Check(t, err)
		if all = append(all, update); len(all) == n {
			break
		}
	}
	return all
}

func fail(sample *diag.HostSample, reason string) {
	sample.Sample, sample.Failure = nil, &diag.Failure{ID: "agent-down", Reason: reason}
}

func TestText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(5)
		c.alter = func(_ int, samples []diag.HostSample) {
			samples[2].Sample.Ports = nil
			fail(&samples[3], "refused")
			fail(&samples[4], "refused")
		}
		update := updates(t, c, 1)[0]
		want := update.Time.Format(time.TimeOnly) + `  3 of 5 hosts  sent 6 MB/s  received 4 MB/s  errors -
agent-down: node[04-05]: refused
HOST    PORT           SENT   RECEIVED  PKT/S OUT   PKT/S IN   ERRORS/S
node02  mlx5_0/1     2 MB/s     1 MB/s          -          -          -
node02  mlx5_0/2     2 MB/s     1 MB/s          -          -          -
node01  mlx5_0/1     1 MB/s     1 MB/s          -          -          -
node01  mlx5_0/2     1 MB/s     1 MB/s          -          -          -
node03  -                 -          -          -          -          -

`
		if got := (top.View{Order: top.ByTraffic}).Text(update); got != want {
			t.Errorf("got:\n%swant:\n%s", got, want)
		}
	})
}

func TestNoFalseRateAfterAnOutageOrAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(1)
		c.alter = func(second int, samples []diag.HostSample) {
			switch second {
			case 2:
				fail(&samples[0], "refused")
			case 5:
				for _, port := range samples[0].Sample.Ports {
					*port.Counters["port_xmit_data"] = 0
				}
			}
		}
		var got []string
		for _, update := range updates(t, c, 5) {
			switch sent := update.Total().BytesSent; {
			case update.Err() != nil:
				got = append(got, "silent")
			case sent == nil:
				got = append(got, "unknown")
			default:
				got = append(got, fmt.Sprint(*sent))
			}
		}
		if want := "2e+06 silent unknown 2e+06 unknown"; strings.Join(got, " ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	})
}

func TestHostileTextStaysText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(2)
		c.adapter = "\x1b[2J\n" + strings.Repeat("東", 5000)
		c.alter = func(_ int, samples []diag.HostSample) { fail(&samples[1], "\x1b]0;title\a\r\u202e") }
		text := top.View{}.Text(updates(t, c, 1)[0])
		if strings.ContainsAny(text, "\x1b\a\r\u202e") || strings.Count(text, "\n") != 6 ||
			!strings.Contains(text, `node01  \x1b[2J\n東東東東東.../1     1 MB/s`) {
			t.Errorf("got %q", text)
		}
	})
}

// A terminal runs the live view on a simulated screen, in virtual time.
type terminal struct {
	t      *testing.T
	screen tcell.SimulationScreen
	ended  chan error
}

func startLive(ctx context.Context, t *testing.T, c top.Sampler) terminal {
	screen := tcell.NewSimulationScreen("UTF-8")
	rig.Check(t, screen.Init())
	screen.SetSize(80, 10)
	ended := make(chan error, 1)
	go func() { ended <- top.Live(ctx, screen, c, time.Second, top.View{Order: top.ByTraffic}) }()
	return terminal{t, screen, ended}
}

func (term terminal) press(letter rune) { term.screen.InjectKey(tcell.KeyRune, letter, 0) }

// want checks that a line of the screen has a text, whatever the spaces between its words.
func (term terminal) want(line int, text string) {
	term.t.Helper()
	synctest.Wait()
	width, _ := term.screen.Size()
	var shown strings.Builder
	for x := range width {
		character, _, _ := term.screen.Get(x, line)
		shown.WriteString(character)
	}
	if !strings.Contains(strings.Join(strings.Fields(shown.String()), " "), text) {
		term.t.Errorf("line %d is %q, without %q", line, &shown, text)
	}
}

func TestLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(20)
		c.alter = func(second int, samples []diag.HostSample) {
			if second > 1 {
				fail(&samples[0], "refused")
			}
		}
		term := startLive(t.Context(), t, c)
		term.want(0, "Reading")
		time.Sleep(time.Second)
		term.want(2, "node20 mlx5_0/1 20 MB/s 1 MB/s - - - |||||||")
		term.want(9, "1-7/40 by traffic")
		term.screen.InjectKey(tcell.KeyEnd, 0, 0)
		term.want(8, "node01 mlx5_0/2")
		term.press('h')
		term.want(9, "14-20/20")
		term.press('n')
		term.want(2, "node01 all 2 MB/s 2 MB/s")
		term.screen.InjectKey(tcell.KeyUp, 0, 0)
		term.want(9, "1-7/20 by name")

		term.press(' ')
		time.Sleep(5 * time.Second)
		term.want(0, "20 of 20 hosts")
		term.press(' ')
		time.Sleep(time.Second)
		term.want(1, "agent-down: node01")

		term.screen.SetSize(5, 1)
		term.press('s')
		term.screen.InjectKey(tcell.KeyPgDn, 0, 0)
		term.want(0, "2-2/")
		term.press('q')
		rig.Check(t, <-term.ended)
	})
}

type broken struct{ err error }

func (b broken) Sample(context.Context) ([]diag.HostSample, error) { return nil, b.err }

func TestLiveEndsWithItsContextOrAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		rig.Is(t, <-startLive(ctx, t, newCluster(1)).ended, context.DeadlineExceeded)
		err := errors.New("broken")
		rig.Is(t, <-startLive(t.Context(), t, broken{err}).ended, err)
	})
}
