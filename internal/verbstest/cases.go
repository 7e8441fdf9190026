package verbstest

import (
	"fmt"
	"slices"
)

// A testCase is a play for two sides. The initiator connects, and transmits
// first, because some transports allow nothing else. The target accepts.
type testCase struct {
	name              string
	needs             []need
	initiator, target func(*side) // the target may be nil
}

// symmetric returns a case whose sides run the same function.
func symmetric(name string, both func(*side), needs ...need) testCase {
	return testCase{name, needs, both, both}
}

// twoSided returns a case whose sides run a function each.
func twoSided(name string, initiator, target func(*side), needs ...need) testCase {
	return testCase{name, needs, initiator, target}
}

// oneSided returns a case that has no use for a peer.
func oneSided(name string, initiator func(*side), needs ...need) testCase {
	return testCase{name, needs, initiator, nil}
}

func allCases() []testCase {
	return slices.Concat(
		connectCases(), outOfBandCases(), socketCases(), stateCases(), transferCases(), postCases(),
		orderCases(), atomicCases(), windowCases(), cqCases(), srqCases(), flowCases(),
		teardownCases(), refusalCases(), revokeCases(), stressCases(), allocationCases(),
		patternCases(), patternOrderCases(), patternFaultCases(), datagramCases(),
	)
}

// A need is something without which a case is skipped.
type need string

const (
	atomics          need = "Capabilities.Atomics"
	writeImmediate   need = "Capabilities.WriteImmediate"
	sendImmediate    need = "Capabilities.SendImmediate"
	windows          need = "Capabilities.Windows"
	sharedReceive    need = "Capabilities.SharedReceive"
	outOfBand        need = "Capabilities.OutOfBand"
	sockets          need = "Capabilities.Sockets"
	receiverNotReady need = "Capabilities.ReceiverNotReady"
	datagrams        need = "Capabilities.Datagrams"
	groups           need = "Config.Multicast"
	nativePatterns   need = "Capabilities.Patterns"
	ownAddresses     need = "Capabilities.ChosenAddresses"
	qpAccess         need = "Capabilities.QPAccess"
	sharedResize     need = "Capabilities.SharedResize"
	countedDrops     need = "counters of dropped datagrams"
	hugeMessages     need = "Config.Huge"
	readLimits       need = "a handshake that carries the limits on reads"
)

// needsMet opens a device to see which needs it meets.
func needsMet(config Config) (map[need]bool, error) {
	device, err := config.Open()
	if err != nil {
		return nil, fmt.Errorf("open the device: %w", err)
	}
	caps := device.Capabilities()
	met := map[need]bool{
		atomics:          caps.Atomics,
		writeImmediate:   caps.WriteImmediate,
		sendImmediate:    caps.SendImmediate,
		windows:          caps.Windows,
		sharedReceive:    caps.SharedReceive,
		outOfBand:        caps.OutOfBand,
		sockets:          caps.Sockets,
		receiverNotReady: caps.ReceiverNotReady,
		datagrams:        caps.Datagrams,
		groups:           config.Multicast,
		nativePatterns:   caps.Patterns,
		ownAddresses:     caps.ChosenAddresses,
		qpAccess:         caps.QPAccess,
		sharedResize:     caps.SharedResize,
		countedDrops:     device.Adapter() == "",
		hugeMessages:     config.Huge,
		readLimits:       !config.SilentReadLimits,
	}
	return met, device.Close()
}

// lacks returns why the case can't run, or nothing.
func (c testCase) lacks(met map[need]bool) string {
	for _, n := range c.needs {
		if !met[n] {
			return "lacks " + string(n)
		}
	}
	return ""
}
