//go:build !linux || !(amd64 || arm64) || noibverbs

package umad

import (
	"errors"
	"fmt"
	"time"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

var errBuild = fmt.Errorf("%w: this program can't load libibumad; build it for Linux on amd64 or arm64, "+
	"without the tag noibverbs", errors.ErrUnsupported)

// LocalPorts fails in this build.
func LocalPorts() ([]LocalPort, error) { return nil, errBuild }

// A Port can't be opened in this build.
type Port struct{}

// Open fails.
func Open(LocalPort) (*Port, error) { return nil, errBuild }

// Send fails.
func (*Port) Send(uint16, *mad.Datagram, time.Duration) error { return errBuild }

// Receive fails.
func (*Port) Receive(time.Duration) (*[mad.Size]byte, bool, error) { return nil, false, errBuild }

// Close fails.
func (*Port) Close() error { return errBuild }
