//go:build linux

package ibverbs

// WithLaxWindows returns options under which rxe has windows, although it doesn't keep a peer inside them.
func WithLaxWindows(options Options) Options {
	options.laxWindows = true
	return options
}
