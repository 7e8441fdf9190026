package sysfs

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

const routes = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n" +
	"eth0\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\n" +
	"eth0\t000200C0\t00000000\t0001\t0\t0\t0\t80FFFFFF\n" +
	"eth1\t000012C6\t010200C0\t0003\t0\t0\t0\t0000FFFF\n"

func TestParsers(t *testing.T) {
	for _, c := range [][2]string{
		{fmt.Sprintln(Rate("100 Gb/sec (4X EDR)")), "100 4 EDR"},
		{fmt.Sprintln(Rate("2.5 Gb/sec (1X)")), "2.5 1 SDR"},
		{fmt.Sprintln(Rate("40 Gb/sec (4X FDR10)")), "40 4 FDR10"},
		{fmt.Sprintln(Rate("+Inf Gb/sec")), "0 0 "},
		{fmt.Sprintln(LaneSpeed("16.0 GT/s PCIe"), LaneSpeed("8 GT/s"), LaneSpeed("Unknown")), "16 8 0"},
		{fmt.Sprintln(State("5: ACTIVE_DEFER"), PhysicalState("4: PortConfigurationTraining"), State("-1: X")), "active training "},
		{fmt.Sprintln(LockedMemory("Max open files 1 2 files\nMax locked memory    65536    unlimited  bytes\n")), "65536 true"},
		{fmt.Sprintln(LockedMemory("Max locked memory  unlimited  unlimited  bytes")), "-1 true"},
		{fmt.Sprintln(LockedMemory("Max open files 1 2 files")), "0 false"},
		{fmt.Sprintln(Networks(routes)), "map[eth0:[192.0.2.0/25]]"},
		{fmt.Sprintln(ParseCPUs("0-7,16").Count(), ParseCPUs("7-0") == nil, ParseCPUs("") == nil), "9 true true"},
		{fmt.Sprintln(ParseCPUs("0-7,16").Overlaps(ParseCPUs("8-16")), ParseCPUs("0-7,16").Overlaps(ParseCPUs("8-15"))), "true false"},
	} {
		if c[0] != c[1]+"\n" {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"100 Gb/sec (4X EDR)", "16.0 GT/s PCIe", "4: ACTIVE", "0-7,16", "Max locked memory 1 1", "0xffff", "\nCapEff:\t4000\n", routes} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rate, width, _ := Rate(text)
		if sum := rate + LaneSpeed(text); math.IsNaN(sum) || math.IsInf(sum, 0) || rate < 0 || width < 0 {
			t.Errorf("a rate of %v, on %d lanes", sum, width)
		}
		if State(text) != "" && PhysicalState(text) == "" {
			t.Error("a state's number is no physical state's")
		}
		if limit, ok := LockedMemory(text); ok && limit < -1 {
			t.Errorf("a limit of %d", limit)
		}
		if n, ok := parseUint(text, 16); n > math.MaxUint16 || !ok && n != 0 {
			t.Errorf("the number %d", n)
		}
		if LocksFreely(text, "") && !strings.Contains(text, "CapEff:") || LocksFreely(text, "0 1000 1") {
			t.Error("it locks freely without the capability, or in a container")
		}
		if set := ParseCPUs(text); set != nil && (set.Count() < 1 || !set.Overlaps(set)) {
			t.Errorf("the cores %v", set)
		}
		for _, networks := range Networks(text) {
			if !networks[0].IsValid() {
				t.Errorf("the networks %v", networks)
			}
		}
	})
}
