//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func runIPoIB(*cobra.Command, *ipoibFlags) error {
	return errors.New("ipoib needs Linux, for its TUN interfaces and for a transport with datagrams")
}
