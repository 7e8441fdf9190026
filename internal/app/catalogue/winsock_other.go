//go:build !windows

package catalogue

import (
	"errors"
	"fmt"
)

// Open fails: only Windows has the catalogue.
func Open() (Catalogue, error) {
	return Catalogue{}, fmt.Errorf("%w: only Windows has NetworkDirect and its catalogue; for libibverbs and DAT programs on Linux, see darter run",
		errors.ErrUnsupported)
}
