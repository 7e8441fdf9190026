package qpstate

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		service  verbs.QPType
		from, to State
		mask     Mask
		managed  bool
		want     error
		says     string
	}{
		{verbs.Reliable, Reset, Init, PKeyIndex | Port | Access, false, nil, ""},
		{verbs.Reliable, Reset, Init, Port, false, verbs.ErrInvalid, "also needs IBV_QP_ACCESS_FLAGS|IBV_QP_PKEY_INDEX"},
		{verbs.Datagram, Reset, Init, PKeyIndex | Port | QKey | Access, false, verbs.ErrInvalid, "doesn't take IBV_QP_ACCESS_FLAGS"},
		{verbs.Reliable, Init, ReadyToReceive, 0, true, nil, ""},
		{verbs.Reliable, Init, ReadyToSend, 0, true, verbs.ErrState, "IBV_QPS_INIT doesn't lead to IBV_QPS_RTS"},
		{verbs.Datagram, ReadyToReceive, ReadyToSend, SendPSN | CurrentState, false, nil, ""},
		{verbs.Datagram, ReadyToReceive, ReadyToReceive, 0, false, verbs.ErrState, ""},
		{verbs.Reliable, Reset, Error, 0, false, verbs.ErrState, ""},
		{verbs.Reliable, Error, Error, 0, false, nil, ""},
		{verbs.Reliable, Error, Reset, 0, false, nil, ""},
		{verbs.Reliable, Error, Init, PKeyIndex | Port | Access, false, verbs.ErrState, ""},
		{verbs.Reliable, ReadyToSend, Error, 1 << 22, false, verbs.ErrInvalid, "0x400000"},
		{verbs.Reliable, ReadyToSend, Draining, 0, false, verbs.ErrUnsupported, "IBV_QPS_SQD"},
		{verbs.Reliable, ReadyToSend, ReadyToSend, AlternatePath, false, verbs.ErrUnsupported, "IBV_QP_ALT_PATH"},
		{verbs.Reliable, ReadyToSend, 99, 0, false, verbs.ErrState, "state 99"},
	} {
		err := Check(c.service, c.from, c.to, c.mask|NextState, c.managed)
		if !errors.Is(err, c.want) || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("from %v to %v with %v: got %v, want %v with %q", c.from, c.to, c.mask, err, c.want, c.says)
		}
	}
}

func TestTimeouts(t *testing.T) {
	for i, c := range []struct{ got, want time.Duration }{
		{Timeout(0, 7), 0},
		{Timeout(14, 7), leastTimeout},
		{Timeout(20, 1), 8589934592},
		{ReceiverTimeout(31, 7), 0},
		{ReceiverTimeout(12, 0), leastReceiverTimeout},
		// The specification's table has these three.
		{ReceiverTimeout(22, 3), 3 * 20480 * time.Microsecond},
		{ReceiverTimeout(31, 1), 491520 * time.Microsecond},
		{ReceiverTimeout(0, 1), 655360 * time.Microsecond},
	} {
		if c.got != c.want {
			t.Errorf("case %d: got %v, want %v", i, c.got, c.want)
		}
	}
}
