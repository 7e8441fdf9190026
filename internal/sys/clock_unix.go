//go:build unix

package sys

import "time"

var epoch = time.Now()

// Elapsed returns the time since the program started, to within a microsecond or better.
func Elapsed() time.Duration { return time.Since(epoch) }
