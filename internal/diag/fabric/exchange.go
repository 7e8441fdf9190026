package fabric

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

const (
	// Datagrams with a directed route have no flow control, and a switch drops those it has no room for.
	directedWindow    = 4
	performanceWindow = 16

	attempts = 3
	timeout  = 250 * time.Millisecond
	// patience is for a wire that fails to report a loss.
	patience = 4 * timeout
	// glance is the longest that a cancellation goes unnoticed.
	glance = 50 * time.Millisecond

	statusBusy = 1 // asks for another try
)

var errSilent = errors.New("no answer")

// A Wire carries datagrams. Its methods are as those of umad.Port.
type Wire interface {
	Send(lid uint16, request *mad.Datagram, timeout time.Duration) error
	Receive(wait time.Duration) (datagram *[mad.Size]byte, lost bool, _ error)
}

// An address is a directed route if lid is mad.PermissiveLID.
type address struct {
	lid   uint16
	route string
}

func along(route string) address { return address{mad.PermissiveLID, route} }

// A question is a Get.
type question struct {
	to        address
	attribute mad.Attribute
	port      uint8
	optional  bool                  // a node that ignores it may still answer others
	answered  func(*mad.Data) error // an error of its own goes to failed
	failed    func(error)

	tries    int
	deadline time.Time
}

func (q *question) request(transaction uint32) *mad.Datagram {
	d := &mad.Datagram{Class: mad.Performance, Transaction: transaction, Attribute: q.attribute}
	if q.to.lid == mad.PermissiveLID {
		d.Class, d.Route, d.Modifier = mad.DirectedRoute, []byte(q.to.route), uint32(q.port)
	} else {
		d.Data.SelectPort(q.port)
	}
	return d
}

// An exchange asks questions a few at a time, and again if they are lost.
type exchange struct {
	wire        Wire
	waiting     []*question
	outstanding map[uint32]*question // by transaction
	transaction uint32
	// silent has the addresses that have been given up, so that a dead switch costs one wait, not one for each port.
	silent map[address]bool
}

func newExchange(wire Wire) *exchange {
	return &exchange{wire: wire, outstanding: map[uint32]*question{}, silent: map[address]bool{}}
}

func (x *exchange) ask(q question) { x.waiting = append(x.waiting, &q) }

// settle returns when all questions have been dealt with, also those that their answers lead to.
func (x *exchange) settle(ctx context.Context, window int) error {
	for len(x.waiting)+len(x.outstanding) > 0 {
		var err error
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case len(x.waiting) > 0 && len(x.outstanding) < window:
			q := x.waiting[0]
			x.waiting = x.waiting[1:]
			err = x.send(q)
		default:
			err = x.receive()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// send gives each attempt its own transaction, so a late answer is never taken for another's.
func (x *exchange) send(q *question) error {
	if q.tries == attempts && !q.optional {
		x.silent[q.to] = true
	}
	if q.tries == attempts || x.silent[q.to] {
		q.failed(errSilent)
		return nil
	}
	q.tries++
	q.deadline = time.Now().Add(patience)
	x.transaction++
	x.outstanding[x.transaction] = q
	return x.wire.Send(q.to.lid, q.request(x.transaction), timeout)
}

func (x *exchange) receive() error {
	datagram, lost, err := x.wire.Receive(glance)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return x.resendOverdue()
	} else if err != nil {
		return err
	}
	transaction := mad.Transaction(datagram)
	q := x.outstanding[transaction]
	if q == nil {
		return x.resendOverdue()
	}
	delete(x.outstanding, transaction)
	if lost {
		return x.send(q)
	}
	var response mad.Datagram
	switch err = response.Parse(datagram); {
	case err != nil:
	case !response.Response || response.Attribute != q.attribute:
		err = errors.New("the answer is to another question")
	case response.Status&statusBusy != 0:
		return x.send(q)
	case response.Status != 0:
		err = fmt.Errorf("refused with status %#x", response.Status)
	default:
		err = q.answered(&response.Data)
	}
	if err != nil {
		q.failed(err)
	}
	return nil
}

func (x *exchange) resendOverdue() error {
	now := time.Now()
	for transaction, q := range x.outstanding {
		if now.After(q.deadline) {
			delete(x.outstanding, transaction)
			if err := x.send(q); err != nil {
				return err
			}
		}
	}
	return nil
}
