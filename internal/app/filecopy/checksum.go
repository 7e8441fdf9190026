package filecopy

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A checksum is CRC-32C and CRC-32 side by side. Their polynomials share no factor,
// so the pair is a 64-bit CRC, and one that processors compute at memory's speed.
type checksum struct{ castagnoli, ieee uint32 }

func (c *checksum) Write(p []byte) (int, error) {
	c.castagnoli = crc32.Update(c.castagnoli, castagnoli, p)
	c.ieee = crc32.Update(c.ieee, crc32.IEEETable, p)
	return len(p), nil
}

func (c *checksum) bytes() (b [8]byte) {
	binary.BigEndian.PutUint32(b[0:], c.castagnoli)
	binary.BigEndian.PutUint32(b[4:], c.ieee)
	return b
}

func (c *checksum) send(w io.Writer) error {
	b := c.bytes()
	_, err := w.Write(b[:])
	return err
}

// matches reads the sender's checksum, and compares.
func (c *checksum) matches(r io.Reader) (bool, error) {
	var theirs [8]byte
	_, err := io.ReadFull(r, theirs[:])
	return theirs == c.bytes(), err
}
