package rdmap

// This file is Darter's own extension, which is never sent to a peer that hasn't shown that it
// knows it. An end shows that with an empty Write whose offset is Greeting plus the highest version
// that it has. RFC 5041 has other stacks ignore the offset of an empty Write.

const (
	// Greeting spells "Darter", and leaves 16 bits for AwaitMyEnd and the version.
	Greeting = 0x4461_7274_6572_0000
	// AwaitMyEnd is set in a greeting to ask the peer to keep its socket open until this end's stream has ended.
	AwaitMyEnd = 0x8000
	// ExtensionVersion is the present version.
	ExtensionVersion = 1
)

// The opcodes of the extension. A description is in the form of layout.Layout.AppendPart, and
// counts from the offset that a Write or a Read Request would have.
const (
	// PatternWrite is a Write whose every segment starts with a description of where its bytes go.
	PatternWrite Opcode = 14
	// PatternRead is a Read Request that is followed by a description of what it reads.
	PatternRead Opcode = 15
)

// Greets reports whether an empty Write to this offset comes from a peer with the extension.
func Greets(offset uint64) bool { return offset>>16 == Greeting>>16 && offset > Greeting }

// ParseExtended is ParseControl for a connection with the extension.
func ParseExtended(b byte) (Opcode, error) {
	if b == PatternWrite.Control() || b == PatternRead.Control() {
		return Opcode(b & opcodeMask), nil
	}
	return ParseControl(b)
}
