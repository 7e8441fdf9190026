//go:build !race

package sys

// NoteDeparture does nothing without the race detector.
func NoteDeparture() {}

// NoteArrival does nothing without the race detector.
func NoteArrival() {}
