package sys

// ReadOnly reports whether any of b is known to lie in a mapping that can't be written. Asking macOS would take C.
func ReadOnly([]byte) bool { return false }
