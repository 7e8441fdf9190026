// Package qpstate has the rules of ibv_modify_qp: which state leads to which, and which attributes each step needs and takes.
// Its numbers are those of libibverbs.
package qpstate

import (
	"fmt"
	"strings"

	"github.com/darter-rdma/darter/verbs"
)

// A State is an enum ibv_qp_state.
type State uint32

// The states.
const (
	Reset State = iota
	Init
	ReadyToReceive
	ReadyToSend
	Draining
	SendError
	Error
)

// String returns the name that a C program knows.
func (s State) String() string {
	if s > Error {
		return fmt.Sprintf("state %d", uint32(s))
	}
	return "IBV_QPS_" + [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}[s]
}

// A Mask is a set of enum ibv_qp_attr_mask.
type Mask uint32

// The attributes.
const (
	NextState Mask = 1 << iota
	CurrentState
	DrainedEvent
	Access
	PKeyIndex
	Port
	QKey
	Path
	PathMTU
	AckTimeout
	Retries
	ReceiverRetries
	ReceivePSN
	Reads
	AlternatePath
	ReceiverTimer
	SendPSN
	PeerReads
	MigrationState
	Capacity
	PeerQPN
	RateLimit Mask = 1 << 25
)

var attributeNames = strings.Fields(`STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV PATH_MTU TIMEOUT RETRY_CNT
	RNR_RETRY RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH MIN_RNR_TIMER SQ_PSN MAX_DEST_RD_ATOMIC PATH_MIG_STATE CAP DEST_QPN`)

// String returns the names that a C program knows.
func (m Mask) String() string {
	var names []string
	for i, name := range attributeNames {
		if m&(1<<i) != 0 {
			names = append(names, "IBV_QP_"+name)
		}
	}
	if rest := m &^ (PeerQPN<<1 - 1); rest != 0 {
		names = append(names, fmt.Sprintf("%#x", uint32(rest)))
	}
	return strings.Join(names, "|")
}

type step struct {
	service  verbs.QPType
	from, to State
}

type rule struct{ needs, takes Mask }

var rules = map[step]rule{
	{verbs.Reliable, Reset, Init}:                 {needs: PKeyIndex | Port | Access},
	{verbs.Reliable, Init, Init}:                  {takes: PKeyIndex | Port | Access},
	{verbs.Reliable, Init, ReadyToReceive}:        {Path | PathMTU | PeerQPN | ReceivePSN | PeerReads | ReceiverTimer, Access | PKeyIndex},
	{verbs.Reliable, ReadyToReceive, ReadyToSend}: {SendPSN | AckTimeout | Retries | ReceiverRetries | Reads, Access | ReceiverTimer},
	{verbs.Reliable, ReadyToSend, ReadyToSend}:    {takes: Access | ReceiverTimer},

	{verbs.Datagram, Reset, Init}:                 {needs: PKeyIndex | Port | QKey},
	{verbs.Datagram, Init, Init}:                  {takes: PKeyIndex | Port | QKey},
	{verbs.Datagram, Init, ReadyToReceive}:        {takes: PKeyIndex | QKey},
	{verbs.Datagram, ReadyToReceive, ReadyToSend}: {SendPSN, QKey},
	{verbs.Datagram, ReadyToSend, ReadyToSend}:    {takes: QKey},
}

// lacking is what the specification leaves optional, and no device of Darter's has.
const lacking = AlternatePath | MigrationState | Capacity | RateLimit

// Check returns an error, which wraps one of package verbs, unless a queue pair can take a step with these attributes.
// The manager of iWARP's connections sets most of them itself, so a managed queue pair needs none.
func Check(service verbs.QPType, from, to State, mask Mask, managed bool) error {
	r, known := rules[step{service, from, to}]
	if to == ReadyToSend {
		r.takes |= CurrentState
	}
	switch extra, missing := mask&^(NextState|r.needs|r.takes), r.needs&^mask; {
	case from == ReadyToSend && to == Draining:
		return fmt.Errorf("%w: no queue pair has %v; wait for the completions instead", verbs.ErrUnsupported, to)
	case !known && to != Reset && (to != Error || from == Reset):
		return fmt.Errorf("%w: %v doesn't lead to %v", verbs.ErrState, from, to)
	case mask&lacking != 0:
		return fmt.Errorf("%w: no queue pair has %v", verbs.ErrUnsupported, mask&lacking)
	case extra != 0:
		return fmt.Errorf("%w: the step from %v to %v doesn't take %v", verbs.ErrInvalid, from, to, extra)
	case missing != 0 && !managed:
		return fmt.Errorf("%w: the step from %v to %v also needs %v", verbs.ErrInvalid, from, to, missing)
	}
	return nil
}
