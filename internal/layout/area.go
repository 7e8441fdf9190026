package layout

// An Area is the bytes that a layout selects from a buffer. It owns neither. Its users have checked
// that the buffer holds the layout's extent, and its methods panic otherwise.
type Area struct {
	Bytes  []byte
	Layout *Layout // nil selects all of Bytes
}

// Size returns the number of bytes in the stream.
func (a Area) Size() int {
	if a.Layout == nil {
		return len(a.Bytes)
	}
	return a.Layout.size
}

// Run returns the contiguous bytes from offset on.
func (a Area) Run(offset int) []byte {
	all := a.Bytes[:len(a.Bytes):len(a.Bytes)]
	if a.Layout == nil {
		return all[offset:]
	}
	at, n := a.Layout.Run(offset)
	return all[at:][:n:n]
}

// Gather fills dst from the stream at offset.
func (a Area) Gather(dst []byte, offset int) { Copy(Area{Bytes: dst}, 0, a, offset, len(dst)) }

// Scatter copies src into the stream at offset.
func (a Area) Scatter(offset int, src []byte) { Copy(a, offset, Area{Bytes: src}, 0, len(src)) }
