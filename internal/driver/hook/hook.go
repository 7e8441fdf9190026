// Package hook carries the ways into and out of the handles of verbs to
// internal/driver, so that verbs needn't export them.
package hook

// NewDevice is a func(driver.Device) *verbs.Device, types that this package lies
// too low to name. Package verbs sets it during initialisation.
var NewDevice any

// QPDriver is a func(*verbs.QP) driver.QP, set likewise.
var QPDriver any

// CQDriver is a func(*verbs.CQ) driver.CQ, set likewise.
var CQDriver any

// AHDriver is a func(*verbs.AH) driver.AH, set likewise.
var AHDriver any

// DeviceDriver is a func(*verbs.Device) driver.Device, set likewise.
var DeviceDriver any

// Inherit is a func(*verbs.MR, uint32), set likewise.
var Inherit any
