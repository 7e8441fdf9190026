package drivertest

import (
	"errors"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

// Stacked returns an opener of a device that runs over one of its own, and closes both.
func Stacked(lower func() (*verbs.Device, error), upper func(over *verbs.Device) (*verbs.Device, error)) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) {
		over, err := lower()
		if err != nil {
			return nil, err
		}
		device, err := upper(over)
		if err != nil {
			return nil, errors.Join(err, over.Close())
		}
		return driver.Wrap(stacked{driver.Unwrap(device), over}), nil
	}
}

type stacked struct {
	driver.Device
	over *verbs.Device
}

func (s stacked) Close() error { return errors.Join(s.Device.Close(), s.over.Close()) }

func (s stacked) Counters() map[string]uint64 {
	if counting, ok := s.Device.(driver.Counting); ok {
		return counting.Counters()
	}
	return map[string]uint64{}
}
