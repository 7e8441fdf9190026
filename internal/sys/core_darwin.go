package sys

import (
	"errors"
	"fmt"
)

// PinThread fails, since macOS lets no program choose a thread's core.
func PinThread(int) (unpin func() error, _ error) {
	return nil, fmt.Errorf("%w: pinning needs Linux or Windows", errors.ErrUnsupported)
}
