// Package cure holds the words by which the library's errors send a programmer to the Go API, where the
// command must tell its user something else. It replaces them in the text, since errors also reach it from other processes.
package cure

// Each is part of an error's text.
const (
	SetSecret    = "by Options.Secret or DARTER_SECRET_FILE"
	SetTransport = ", or Options.Transport, and put any adapter in Options.Devices"
	SetInsecure  = "set Options.Insecure"
	SetTLS       = "; set Options.TLS at both ends or at neither"
	UseDial      = "messages; use Dial"
	UseStream    = "streams; use DialStream"

	// On iWARP, SetMPARevision follows CheckTransport.
	CheckTransport = "; is it of the same transport?"
	SetMPARevision = " If it speaks only MPA revision 1, set Options.MPARevision"
)
