package soft

import (
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// A cq gets Poll and Wait from its group.
type cq struct{ progress.Group }

// NewCQ implements driver.Device.
func (d *Device) NewCQ(depth int, notified chan<- struct{}, notify driver.Notifier) (driver.CQ, error) {
	c := new(cq)
	c.Init(d.monitor)
	c.Queue.Init(depth, notified, notify)
	return c, nil
}

func (c *cq) Arm(mode verbs.ArmMode) error {
	if c.Closed() {
		return verbs.ErrClosed
	}
	c.Queue.Arm(mode)
	c.HandBack()
	return nil
}

func (c *cq) Resize(depth int) error {
	if c.Closed() {
		return verbs.ErrClosed
	}
	return c.Queue.Resize(depth)
}

func (c *cq) Close() error {
	c.Group.Close()
	c.Queue.Discard()
	return nil
}
