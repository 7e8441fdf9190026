package sysfs

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
)

// State names the state of a port, given as in "4: ACTIVE", or returns "".
func State(text string) string {
	return named(text, "", "down", "init", "armed", "active", "active")
}

// PhysicalState names the state of a link, given as in "5: LinkUp", or returns "".
func PhysicalState(text string) string {
	return named(text, "", "sleep", "polling", "disabled", "training", "link-up", "error-recovery", "test")
}

// named goes by the number, since kernels differ in the words.
func named(text string, names ...string) string {
	number, _, _ := strings.Cut(text, ":")
	if n, err := strconv.ParseUint(number, 10, 8); err == nil && n < uint64(len(names)) {
		return names[n]
	}
	return ""
}

// Rate parses a port's rate, such as "100 Gb/sec (4X EDR)". The parts that it lacks are zero.
func Rate(text string) (gbps float64, width int, speed string) {
	number, lanes, ok := strings.Cut(text, " Gb/sec")
	if !ok {
		return 0, 0, ""
	}
	count, speed, ok := strings.Cut(strings.Trim(lanes, " ()"), "X")
	n, err := strconv.ParseUint(count, 10, 8)
	if !ok || err != nil {
		return positive(number), 0, ""
	}
	if speed = strings.TrimSpace(speed); speed == "" {
		speed = "SDR" // old kernels don't name it
	}
	return positive(number), int(n), speed
}

// LaneSpeed parses the speed of a PCIe link, such as "16.0 GT/s PCIe". "Unknown" gives zero.
func LaneSpeed(text string) float64 {
	number, _, _ := strings.Cut(text, " GT/s")
	return positive(number)
}

// positive refuses NaN and infinity, which JSON can't hold.
func positive(text string) float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 && n < 1e9 {
		return n
	}
	return 0
}

// LockedMemory finds the soft limit in the text of /proc/PID/limits. No limit is -1.
func LockedMemory(limits string) (bytes int64, ok bool) {
	_, rest, _ := strings.Cut(limits, "Max locked memory")
	soft, _, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	if soft == "unlimited" {
		return -1, true
	}
	n, err := strconv.ParseUint(soft, 10, 63)
	return int64(n), err == nil
}

// LocksFreely reports whether a process is exempt from that limit, from the texts of its status and
// uid_map. CAP_IPC_LOCK counts only in the first user namespace, which maps every ID, and not in a rootless container.
func LocksFreely(status, uidMap string) bool {
	const capIPCLock = 1 << 14
	_, rest, _ := strings.Cut(status, "\nCapEff:")
	digits, _, _ := strings.Cut(rest, "\n")
	effective, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 64)
	mapping := strings.Join(strings.Fields(uidMap), " ") // empty if the kernel has no such namespaces
	return err == nil && effective&capIPCLock != 0 && (mapping == "" || mapping == "0 0 4294967295")
}

// InterfaceDown reports whether the operstate of a network interface says that it carries nothing.
func InterfaceDown(state string) bool { return state == "down" || state == "lowerlayerdown" }

// Networks returns the IPv4 networks to which each interface is attached directly, from the
// text of /proc/net/route.
func Networks(routes string) map[string][]netip.Prefix {
	networks := map[string][]netip.Prefix{}
	for line := range strings.Lines(routes) {
		fields := strings.Fields(line)
		if len(fields) < 8 || fields[2] != "00000000" { // through a gateway
			continue
		}
		destination, err := strconv.ParseUint(fields[1], 16, 32)
		mask, maskErr := strconv.ParseUint(fields[7], 16, 32)
		if err != nil || maskErr != nil || mask == 0 {
			continue
		}
		var address [4]byte
		binary.NativeEndian.PutUint32(address[:], uint32(destination))
		network := netip.PrefixFrom(netip.AddrFrom4(address), bits.OnesCount64(mask)).Masked()
		networks[fields[0]] = append(networks[fields[0]], network)
	}
	return networks
}

// CPUs is a set of cores, as ranges that include both ends.
type CPUs [][2]int

// ParseCPUs parses a list of up to 256 ranges, such as "0-7,16". It returns nil for anything else.
func ParseCPUs(list string) CPUs {
	var set CPUs
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, err := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if err != nil || lastErr != nil || last < first || len(set) == 256 {
			return nil
		}
		set = append(set, [2]int{int(first), int(last)})
	}
	return set
}

// Count returns the number of cores.
func (c CPUs) Count() (n int) {
	for _, r := range c {
		n += r[1] - r[0] + 1
	}
	return n
}

// Overlaps reports whether the sets share a core.
func (c CPUs) Overlaps(other CPUs) bool {
	for _, a := range c {
		for _, b := range other {
			if a[0] <= b[1] && b[0] <= a[1] {
				return true
			}
		}
	}
	return false
}
