//go:build !linux

package run

import "errors"

// errSystem says why nothing can be run on this system.
var errSystem = errors.New("darter run needs Linux, whose libraries it stands in for; on Windows, see darter nd --help")

// Exec returns an error, since this system isn't Linux.
func Exec([]string, func(string)) error { return errSystem }

func publish([]byte) (path string, _ error) { return "", errSystem }
