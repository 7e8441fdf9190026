package shm

import "log/slog"

// Options configures a device. The zero value works.
type Options struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Logger gets the device's messages. By default it is silent, unless the
	// environment sets DARTER_LOG.
	Logger *slog.Logger
	// DisableMapping keeps allocations from being mapped, in either direction.
	// A peer that has mapped one is trusted to keep within its keys.
	DisableMapping bool
	// DisableProcessReads avoids process_vm_readv, in either direction. A
	// refusal at the time of connecting is worked around, so this is needed only where
	// that call is fatal, or will be forbidden later.
	DisableProcessReads bool
}
