package diag

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// A GUID names a node or a port, worldwide. Its text is as in "0002:c903:0001:2f40". It is a plain value.
type GUID uint64

// String returns its text.
func (g GUID) String() string {
	return fmt.Sprintf("%04x:%04x:%04x:%04x", uint16(g>>48), uint16(g>>32), uint16(g>>16), uint16(g))
}

// MarshalText returns its text, in a new slice.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads its text, which it doesn't keep.
func (g *GUID) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(strings.ReplaceAll(string(text), ":", ""), 16, 64)
	if err != nil || GUID(value).String() != strings.ToLower(string(text)) {
		return fmt.Errorf("%.40q isn't a GUID, such as 0002:c903:0001:2f40", text)
	}
	*g = GUID(value)
	return nil
}

// interfaceID returns the lower half of a GID, which on InfiniBand is its port's GUID.
func interfaceID(gid netip.Addr) GUID {
	bytes := gid.As16()
	return GUID(binary.BigEndian.Uint64(bytes[8:]))
}
