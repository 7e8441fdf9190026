//go:build !linux

package sys

import (
	"errors"
	"fmt"
)

// PinThread fails, since only Linux lets Darter choose a thread's core.
func PinThread(int) (unpin func() error, _ error) {
	return nil, fmt.Errorf("%w: pinning needs Linux", errors.ErrUnsupported)
}
