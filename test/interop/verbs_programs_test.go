//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A verbsPlay is a use of Debian's programs on libibverbs and librdmacm.
type verbsPlay struct {
	name string
	on   []string // the transports that have what it needs
	run  func(verbsStage)
}

// withoutIWARP is for datagrams, and for queue pairs that are connected without rdma_cm.
var withoutIWARP = []string{"shm", "roce"}

// TestDebiansVerbsPrograms runs them unmodified.
func TestDebiansVerbsPrograms(t *testing.T) {
	needTools(t, "ibv_devinfo", "rping", "ib_write_bw")
	bill := playbill{t: t, folder: installedDarter(t)}
	perform := func(in room, plays ...verbsPlay) {
		for _, p := range plays {
			for _, transport := range p.on {
				bill.perform(in, p.name+","+transport, func(s stage) { p.run(newVerbsStage(s, transport)) })
			}
		}
	}
	// Most of them spin at both ends, and would keep each other's peers off the cores.
	perform(make(room, 1), slices.Concat([]verbsPlay{
		{"ibv_devinfo", append([]string{""}, softTransports...), devinfo},
		{"ibv_rc_pingpong", withoutIWARP, pingpong("ibv_rc_pingpong", 4096)},
		{"ibv_rc_pingpong-events", withoutIWARP, pingpong("ibv_rc_pingpong -e", 4096)},
		{"ibv_rc_pingpong-checked", withoutIWARP, pingpong("ibv_rc_pingpong -c", 70001)},
		{"ibv_rc_pingpong-extended", withoutIWARP, pingpong("ibv_rc_pingpong -c -N", 4096)},
		{"ibv_ud_pingpong", withoutIWARP, pingpong("ibv_ud_pingpong -c", 1024)},
		{"ibv_srq_pingpong", withoutIWARP, pingpong("ibv_srq_pingpong -c", 4096)},
		{"rping", softTransports, validatedPings},
		{"ucmatose", softTransports, connections("ucmatose")},
		{"udaddy", withoutIWARP, connections("udaddy")},
	}, perftests("lat"))...)
	bill.all.Wait()
	perform(make(room, 2), perftests("bw")...) // here the server mostly sleeps
	bill.all.Wait()
}

func devinfo(s verbsStage) {
	a := s.start("ibv_devinfo -v")
	a.expect()
	for transport, link := range map[string]string{"shm": "InfiniBand", "iwarp": "Ethernet", "roce": "Ethernet"} {
		_, entry, listed := strings.Cut(a.read("output"), "hca_id:\tdarter_"+transport+"\n")
		if listed != (s.transport == "" || s.transport == transport) {
			s.t.Errorf("darter_%s is listed: %v", transport, listed)
		} else if entry, _, _ = strings.Cut(entry, "hca_id:"); listed {
			judge(s.t, a.line, entry, `state:\s+PORT_ACTIVE`, `link_layer:\s+`+link, `max_qp:\s+[1-9]`, `GID\[ +0\]`)
		}
	}
}

// exchangeOfVerbs is where the ping-pong programs and perftest swap their queue pairs' addresses.
const exchangeOfVerbs = 18515

func pingpong(command string, size int) func(verbsStage) {
	const trips = 100
	return func(s verbsStage) {
		line := fmt.Sprint(command, " -r 20 -s ", size, " -n ", trips) // so that receives are posted again
		if s.transport == "roce" {
			line += " -g 0"
		}
		server := s.start(line).awaitPort(exchangeOfVerbs)
		for _, a := range []*actor{s.start(line + " " + stageAddress), server} {
			a.expect(fmt.Sprintf(`\n%d bytes in .*\n%d iters in `, 2*size*trips, trips))
			s.expectCarried(a, size*trips/2) // with several queue pairs, the ends don't take strict turns
		}
	}
}

func validatedPings(s verbsStage) {
	const count, size = 50, 5000
	line := fmt.Sprint("rping -V -v -a ", stageAddress, " -C ", count, " -S ", size)
	server := s.serve(line + " -s")
	last := fmt.Sprintf("ping data: rdma-ping-%d: ", count-1)
	s.start(line + " -c").expect(last)
	server.expect(last)
	s.expectCarried(server, 2*count*size) // it reads each, and writes it back
}

func connections(program string) func(verbsStage) {
	const connections, count, size = 8, 10, 1000
	return func(s verbsStage) {
		line := fmt.Sprint(program, " -c ", connections, " -C ", count, " -S ", size)
		server := s.serve(line)
		for _, a := range []*actor{s.start(line + " -s " + stageAddress), server} {
			a.expect(`data transfers complete`, `test complete\nreturn status 0\n`)
			s.expectCarried(a, connections*count*size)
		}
	}
}
