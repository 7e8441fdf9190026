// Package hook carries the constructor of verbs.Device to internal/driver, so
// that verbs needn't export it.
package hook

// NewDevice is a func(driver.Device) *verbs.Device, types that this package lies
// too low to name. Package verbs sets it during initialisation.
var NewDevice any
