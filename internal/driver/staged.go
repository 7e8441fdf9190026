package driver

// Staged is what a queue pair has too whose handshake can end with a third message, by which the connecting end says that
// it is ready. NetworkDirect shows that step to programs, and package verbs doesn't.
//
// HoldReady and OnReady must not be called during a handshake.
type Staged = interface {
	// HoldReady has every later Connect keep that message back, and all requests behind it, until SendReady or until the
	// peer transmits regardless.
	HoldReady()
	// SendReady sends the message, if one is being held. It never waits.
	SendReady()
	// OnReady has each later acceptance that succeeds call tell once: with true when the peer is ready, which is before any
	// receive completes, or with false if the connection ends first. A peer that hasn't agreed to the message is ready at
	// once, perhaps even though the acceptance fails. tell must neither block nor use the device.
	OnReady(tell func(ready bool))
}
