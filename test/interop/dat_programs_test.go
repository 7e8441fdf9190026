//go:build interop

package interop

import (
	"strings"
	"testing"
)

// A play is a use of Debian's DAT programs.
type play struct {
	name      string
	datagrams bool // which iWARP lacks
	spins     bool // it takes a core for each program, so such plays take turns
	run       func(*datStage)
}

var plays = []play{
	{name: "dtestx", run: extensions},
	{name: "dapltest", run: dapltest},
	{name: "dtest-wait", run: dtest("", dtestSays)},
	{name: "dtest-cno", run: dtest("-c", dtestSays)},
	{name: "dtest-poll", spins: true, run: dtest("-p", dtestSays)},
	{name: "dtest-immediate", run: dtest("-w", immediateSays)},
	{name: "dtest-watch", spins: true, run: dtest("-D", watchSays)},
	{name: "dtestx-ud", datagrams: true, run: datagramExtensions("-u")},
	{name: "dtestx-ud-many", datagrams: true, run: datagramExtensions("-u -m")},
	{name: "dtestx-query", run: openQuery},
	{name: "dtestcm-wait", run: dtestcm("-w")},
	{name: "dtestcm-poll", spins: true, run: dtestcm("-m -b 10")},
	{name: "dtestcm-ud", datagrams: true, run: dtestcm("-w -u")},
	{name: "dtestsrq", run: dtestsrq("", "RC")},
	{name: "dtestsrq-ud", datagrams: true, run: dtestsrq("-u", "UD")},
	{name: "dapltest-limits", run: limits},
}

// TestDebiansDATPrograms runs them unmodified. They mostly sleep, so many run at once.
func TestDebiansDATPrograms(t *testing.T) {
	systemLibdat(t)
	bill := playbill{t: t, folder: installedDarter(t)}
	calm, busy := make(room, 14), make(room, 1)
	perform := func(p play, f front, transport, method string) {
		in := calm
		if p.spins {
			in = busy
		}
		bill.perform(in, strings.Join([]string{p.name, string(f), transport, method}, ","), func(s stage) { p.run(&datStage{s, f, transport, method}) })
	}
	for _, p := range plays {
		for _, f := range []front{theirs, ours} {
			for _, method := range []string{"cma", "scm", "ucm"} {
				perform(p, f, "shm", method)
				perform(p, f, "roce", method)
			}
			if !p.datagrams {
				perform(p, f, "iwarp", "cma")
			}
		}
	}
	for transport, f := range map[string]front{"shm": ours, "iwarp": theirs, "roce": ours} {
		perform(play{name: "dapltest-size", spins: true, run: largestRegion}, f, transport, "cma")
	}
	perform(play{name: "dtest-wait", run: dtest("", dtestSays)}, preloaded, "shm", "cma")
	bill.all.Wait()
}

// dtestFlags keeps the buffers, of which dtest has over two hundred, from being 4 MiB each.
const dtestFlags = "-b 20000 -B 100 "

// What both ends of dtest say. It leaves out its reads and messages unless the provider claims to have reads,
// and may read a buffer before its peer has changed the text there.
var (
	dtestSays     = []string{`RDMA write buffer contains: \w+ RDMA write data`, `RCV RDMA read buffer contains: \w+ RDMA`, `Message PingPong: \(100 x 20000\)`}
	immediateSays = []string{`RDMA WRITE IMM DATA`, `rdma writes completed == 100`}
	watchSays     = []string{`RDMA WRITE PINGPONG with DATA CHECK`, `RDMA write PingPong: \(100 x 20000\)`}
)

const dtestPassed = `DAPL Test Complete. PASSED`

func dtest(mode string, says []string) func(*datStage) {
	return func(s *datStage) {
		line := "dtest " + mode + " " + dtestFlags
		server := s.start(line + "-s").awaitExchange()
		says := append([]string{dtestPassed}, says...)
		s.start(line + "-h 127.0.0.1").expect(says...)
		server.expect(says...)
	}
}

func extensions(s *datStage) {
	says := []string{
		`IMMEDIATE_DATA test - PASSED`, `CMP_SWAP test - PASSED`, `FETCH_ADD test - PASSED`, `immed/atomic test PASSED`,
		`IA Cntrs:( 0)* [1-9]`, `EP\[0\] Cntrs:( 0)* [1-9]`, `DTO_EVD Cntrs:( 0)* [1-9]`,
	}
	server := s.start("dtestx -p -s").awaitExchange()
	s.start("dtestx -p -h 127.0.0.1").expect(says...)
	server.expect(says...)
}

func datagramExtensions(flags string) func(*datStage) {
	return func(s *datStage) {
		says := []string{`Connected! 4 endpoints`, `(?s)(Recv RMR message.*){4}`, `UD_AH_FREE`, `UD test PASSED`}
		server := s.start("dtestx -s " + flags).awaitExchange()
		s.start("dtestx -c -h 127.0.0.1 " + flags).expect(says...)
		server.expect(says...)
	}
}

func openQuery(s *datStage) {
	s.start("dtestx -q").expect(`AF_INET - 127.0.0.1`, `DAT_IB_RDMA_READ=TRUE`)
}

func dtestcm(flags string) func(*datStage) {
	return func(s *datStage) {
		says := []string{`ALL 50 CONNECTED`, `Connection Test Complete`}
		server := s.start("dtestcm -c 50 -s " + flags).awaitExchange()
		s.start("dtestcm -c 50 -h 127.0.0.1 " + flags).expect(says...)
		server.expect(says...)
	}
}

func dtestsrq(flags, service string) func(*datStage) {
	return func(s *datStage) {
		line, says := "dtestsrq -c 4 -B 8 -t 10 "+flags, []string{`ALL 4 CONNECTED`, service + ` SRQ Test Complete`}
		server := s.start(line + " -s").awaitLine("server ready")
		s.start(line + " -h 127.0.0.1").expect(says...)
		server.expect(says...)
	}
}

func dapltest(s *datStage) {
	const (
		messages = " client SR 4096 2 server SR 4096 2"
		accesses = " client SR 256 server RW 4096 2 server SR 256 client RR 4096 2 client RW 4096 client SR 256 server RR 4096 server SR 256"
		finished = `End of Work -- Client Exiting`
	)
	server := s.start("dapltest -T S").awaitLine("Service Point Ready")
	for _, c := range []struct{ flags, says string }{
		{"-T T -s 127.0.0.1 -i 100 -V" + accesses, `Total RDMA Read`},
		{"-T T -s 127.0.0.1 -i 20 -V -t 2 -w 3" + messages, `2 threads, 3 EPs`},
		{"-T T -s 127.0.0.1 -i 20 -V -r" + messages, `1 threads, 1 EPs`},
		{"-T P -s 127.0.0.1 -i 100 -m b RW 4096 2", `raw: RW, 100, 4096, 2`},
		{"-T P -s 127.0.0.1 -i 100 -m p RR 4096 2", `raw: RR, 100, 4096, 2`},
		{"-T Q -s 127.0.0.1", finished},
	} {
		s.start("dapltest "+c.flags).expect(c.says, finished)
	}
	server.expect(`Exiting`)
}

func limits(s *datStage) {
	line, says := "dapltest -T L -w 2 -m 20 limit_rpost", []string{`recv buffers posted per EP: [1-9]`}
	if s.transport == "roce" { // a second adapter takes a UDP port at random, which may be one of the qualifiers
		line = strings.Replace(line, "-w 2", "-w 1", 1)
	}
	for _, object := range []string{"IA", "PZ", "CNO", "EVD", "EP", "RSP", "PSP", "LMR"} {
		line += " limit_" + strings.ToLower(object)
		says = append(says, object+`s (opened|created): 20\n`)
	}
	s.start(line).expect(says...)
}

// largestRegion is apart from the other limits because it takes a GiB of memory.
func largestRegion(s *datStage) {
	s.start("dapltest -T L limit_size_lmr").expect(`LMR of 0x40000000 bytes OK`)
}
