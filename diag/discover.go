package diag

import (
	"context"
	"errors"
	"time"
)

// DiscoverOptions adjusts [Discover]. It is a plain value, and the zero value works.
type DiscoverOptions struct {
	// Interval is the time between the two readings of the counters. Zero means a second.
	Interval time.Duration
	// NoCounters leaves the counters unread.
	NoCounters bool
}

// Discover walks the InfiniBand subnets that this host's ports are in.
func Discover(context.Context, DiscoverOptions) ([]Subnet, error) { return nil, errors.ErrUnsupported }
