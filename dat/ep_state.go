package dat

import "fmt"

// A State is a stage in the life of an endpoint, with DAT's value.
type State uint8

// The states. An endpoint that lacks its zone or its dispatcher for connections is in the unconfigured form of its state,
// and can't connect until [EP.Modify] has given it both.
const (
	// StateUnconnected can connect, or accept a request.
	StateUnconnected State = iota
	StateUnconfiguredUnconnected
	// StateReserved waits at a reserved service point.
	StateReserved
	StateUnconfiguredReserved
	// StatePassivePending has had its request there, which is yet to be answered.
	StatePassivePending
	StateUnconfiguredPassive
	// StateActivePending has asked a peer to connect.
	StateActivePending
	// StateTentativePending was made by a service point for a request, which is yet to be answered.
	StateTentativePending
	StateUnconfiguredTentative
	// StateConnected takes requests.
	StateConnected
	// StateDisconnectPending is ending its connection.
	StateDisconnectPending
	// StateDisconnected flushes every transfer. Only [EP.Reset] leads out of it.
	StateDisconnected
	// StateCompletionPending has accepted a request, and waits for the handshake to end.
	StateCompletionPending
)

var states = [...]struct {
	name         string
	subtype      Subtype
	unconfigured State
}{
	StateUnconnected:             {"unconnected", SubEPUnconnected, StateUnconfiguredUnconnected},
	StateUnconfiguredUnconnected: {name: "unconfigured", subtype: SubEPUnconfigured},
	StateReserved:                {"reserved", SubEPReserved, StateUnconfiguredReserved},
	StateUnconfiguredReserved:    {name: "unconfigured and reserved", subtype: SubEPUnconfiguredReserved},
	StatePassivePending:          {"passive connection pending", SubEPPassivePending, StateUnconfiguredPassive},
	StateUnconfiguredPassive:     {name: "unconfigured and passive", subtype: SubEPUnconfiguredPassive},
	StateActivePending:           {name: "active connection pending", subtype: SubEPActivePending},
	StateTentativePending:        {"tentative connection pending", SubEPTentativePending, StateUnconfiguredTentative},
	StateUnconfiguredTentative:   {name: "unconfigured and tentative", subtype: SubEPUnconfiguredTentative},
	StateConnected:               {name: "connected", subtype: SubEPConnected},
	StateDisconnectPending:       {name: "disconnect pending", subtype: SubEPDisconnectPending},
	StateDisconnected:            {name: "disconnected", subtype: SubEPDisconnected},
	StateCompletionPending:       {name: "completion pending", subtype: SubEPCompletionPending},
}

// String returns the state's name.
func (s State) String() string {
	if int(s) < len(states) {
		return states[s].name
	}
	return fmt.Sprintf("State(%d)", uint8(s))
}

// beforeSession reports whether an endpoint in this state has yet to connect or accept. Those have an unconfigured form.
func (s State) beforeSession() bool { return states[s].unconfigured != 0 }

// setState needs ia.mu.
func (ep *EP) setState(state State) {
	if ep.state = state; state.beforeSession() && !ep.configured() {
		state = states[state].unconfigured
	}
	ep.shown.Store(uint32(state))
}

func (ep *EP) configured() bool { return ep.options.PZ != nil && ep.options.ConnectEVD != nil }

// wrongState takes no lock.
func (ep *EP) wrongState(action string) error {
	state := State(ep.shown.Load())
	return failure(ErrInvalidState, states[state].subtype, "an endpoint can't %s in the state %q", action, state)
}
