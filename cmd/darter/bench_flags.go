package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/bench"
	"github.com/darter-rdma/darter/internal/app/transport"
)

// The places in --cpus.
const (
	measuringSide = iota
	respondingSide
)

type benchFlags struct {
	accessFlags
	selection       bench.Selection
	sizes           []string
	cpus            []int
	listen, connect string
	adapter         string
	budget          int
	json            bool
	child           bool
}

// caseFlags are for the side that measures.
var caseFlags = []string{"transport", "op", "mode", "size", "blocks", "window", "memory", "duration", "connect", "json"}

// pairFlags are for the operations between two processes.
var pairFlags = []string{"connect", "cpus"}

func (f *benchFlags) asJob() bool { return slices.Contains(f.selection.Ops, bench.AllToAll) }

func (f *benchFlags) define(cmd *cobra.Command) {
	set, s := cmd.Flags(), &f.selection
	set.SortFlags = false
	set.StringSliceVar(&s.Transports, "transport", nil,
		"`NAMES` from "+strings.Join(transport.Names(), ", ")+" (default those but roce and emulated that reach the peer)")
	defineAdapter(cmd, &f.adapter, "use the adapter `NAME` at this end, and by default no other transport")
	set.StringSliceVar(&s.Ops, "op", nil, "`NAMES` from "+strings.Join(bench.Operations(), ", ")+" (default all), or "+bench.AllToAll+" alone")
	set.StringVar((*string)(&s.Mode), "mode", "", "`MODE` is latency or rate (default both)")
	set.StringSliceVar(&f.sizes, "size", nil, "payload `SIZES` up to 1GiB (default 8, and for rate also 4KiB,1MiB; in blocks, see above)")
	set.IntVar(&s.Blocks, "blocks", 0, fmt.Sprintf("split the payload into `N` equal blocks, up to %d (default see above)", bench.MaxBlocks))
	set.IntVar(&s.Window, "window", 32, fmt.Sprintf("keep `N` operations in flight for rate, up to %d", bench.MaxWindow))
	set.StringVar((*string)(&s.Memory), "memory", string(bench.Alloc), "`KIND` of buffer: alloc (Darter's) or heap (Go's)")
	set.DurationVar(&s.Duration, "duration", 150*time.Millisecond, "`TIME` to measure each case, from 1ms to 1h")
	set.IntVar(&f.budget, "budget", 0, "for alltoall, share one transport among peers, and promote up to `N` of each rank's (default no sharing)")
	set.IntSliceVar(&f.cpus, "cpus", nil, "pin the measuring and the responding process to CPUs `A,B`")
	set.StringVar(&f.listen, "listen", "", "respond at `ADDR`, a host:port, until interrupted")
	set.StringVar(&f.connect, "connect", "", "measure against the listener at `ADDR`")
	f.defineSecret(cmd)
	f.defineInsecure(cmd)
	set.Lookup("insecure").Usage = "let --listen or alltoall go beyond loopback without a secret"
	set.BoolVar(&f.json, "json", false, "print one line of JSON per case")
	set.BoolVar(&f.child, "child", false, "respond to the parent process")
	set.Lookup("child").Hidden = true

	oneOf := func(values ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveKeepOrder)
	}
	for name, complete := range map[string]cobra.CompletionFunc{
		"transport": listOf(transport.Names()...),
		"op":        listOf(append(bench.Operations(), bench.AllToAll)...),
		"size":      listOf("8", "64", "4KiB", "64KiB", "1MiB"),
		"mode":      oneOf(string(bench.Latency), string(bench.Rate)),
		"memory":    oneOf(string(bench.Alloc), string(bench.Heap)),
		"duration":  oneOf("200ms", "1s", "10s"),
		"blocks":    oneOf(), "window": oneOf(), "budget": oneOf(), "cpus": oneOf(), "listen": oneOf(), "connect": oneOf(),
	} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
	}
}

// listOf completes the last item of a comma-separated list of values.
func listOf(values ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		head := typed[:strings.LastIndex(typed, ",")+1]
		var matches []string
		for _, value := range values {
			if strings.HasPrefix(head+value, typed) && !slices.Contains(strings.Split(head, ","), value) {
				matches = append(matches, head+value)
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// check validates all but the choice of cases.
func (f *benchFlags) check(cmd *cobra.Command) error {
	set := cmd.Flags()
	listening := set.Changed("listen")
	if i := slices.IndexFunc(caseFlags, set.Changed); listening && i >= 0 {
		return fmt.Errorf("--%s doesn't go with --listen; give it to the side that connects", caseFlags[i])
	}
	if named := f.selection.Transports; f.adapter != "" && len(named) > 0 && !slices.Contains(named, transport.Hardware) {
		return fmt.Errorf("--device is only for %s; add that to --transport, or drop one of them", transport.Hardware)
	}
	if i := slices.IndexFunc(pairFlags, set.Changed); f.asJob() && i >= 0 {
		return fmt.Errorf("--%s doesn't go with --op %s, whose processes a launcher starts and places", pairFlags[i], bench.AllToAll)
	}
	if set.Changed("budget") && (!f.asJob() || f.budget < 0) {
		return errors.New("--budget goes with --op alltoall only, and takes a number from 0 up")
	}
	if f.insecure && !listening && !f.asJob() {
		return errors.New("--insecure goes with --listen or --op alltoall only")
	}
	if f.secretFile != "" && !listening && !set.Changed("connect") && !f.asJob() {
		return errors.New("--secret-file goes with --listen or --connect, or with --op alltoall")
	}
	for name, address := range map[string]string{"listen": f.listen, "connect": f.connect} {
		if set.Changed(name) && !isHostPort(address) {
			return fmt.Errorf("--%s takes a host:port, such as 127.0.0.1:7471, not %q", name, address)
		}
	}
	// To a selection, zero would mean the usual number.
	if err := bench.CheckBlocks(f.selection.Blocks); err != nil && set.Changed("blocks") {
		return err
	}
	if !set.Changed("cpus") {
		return nil
	}
	if len(f.cpus) != 2 {
		return errors.New("--cpus takes two CPUs, as in 0,1")
	}
	local := f.cpus
	switch {
	case listening:
		local = f.cpus[respondingSide:]
	case f.connect != "":
		local = f.cpus[:respondingSide]
	}
	for _, cpu := range local {
		if err := bench.CheckCPU(cpu); err != nil {
			return err
		}
	}
	return nil
}

func isHostPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

func (f *benchFlags) plan(expand func(bench.Selection) (bench.Plan, error)) (bench.Plan, error) {
	selection := f.selection
	if f.adapter != "" && len(selection.Transports) == 0 {
		selection.Transports = []string{transport.Hardware}
	}
	for _, text := range f.sizes {
		size, err := bench.ParseSize(text)
		if err != nil {
			return bench.Plan{}, err
		}
		selection.Sizes = append(selection.Sizes, size)
	}
	return expand(selection)
}

func (f *benchFlags) pin(side int) error {
	if len(f.cpus) == 0 {
		return nil
	}
	return bench.Pin(f.cpus[side])
}
