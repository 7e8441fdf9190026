//go:build !linux

package ibverbs

import "errors"

// A reader is never started, since no library can be loaded on this system.
type reader struct{}

func startReader(int32, func() error, func(error)) (*reader, error) {
	return nil, errors.ErrUnsupported
}

func (*reader) stop() {}
