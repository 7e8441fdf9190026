package catalogue

import "fmt"

// A GUID names a provider. It has Windows's layout.
type GUID struct {
	Data1        uint32
	Data2, Data3 uint16
	Data4        [8]byte
}

// String returns the form that netsh prints.
func (g GUID) String() string {
	return fmt.Sprintf("{%08X-%04X-%04X-%X-%X}", g.Data1, g.Data2, g.Data3, g.Data4[:2], g.Data4[2:])
}

// MarshalText returns the same as String.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// A protocol is the part of a WSAPROTOCOL_INFOW by which programs recognize NetworkDirect.
type protocol struct {
	provider                    GUID
	name                        string
	serviceFlags, providerFlags uint32
	version, family, socketType int32
	number, maxOffset           int32
}

// Winsock's values, whatever system this is built for.
const (
	guaranteedDelivery = 0x02
	guaranteedOrder    = 0x04
	messageOriented    = 0x08
	connectData        = 0x80
	services           = guaranteedDelivery | guaranteedOrder | messageOriented | connectData

	hidden        = 0x04 // from programs that look for sockets
	networkDirect = 0x10

	familyIPv4 = 2
	familyIPv6 = 23 // which stands for both
	noSockets  = -1

	version1 = 1
	version2 = 2 << 16
)

// darterProtocols are Darter's entries. Programs take a provider to have one version, so each version has a GUID
// of its own. These must never change, or a later darter couldn't remove what an earlier one installed.
var darterProtocols = []protocol{
	darterProtocol(version2, "Darter NetworkDirect 2", GUID{0x6f1d8a52, 0x93c7, 0x4b0e, [8]byte{0xa4, 0x1b, 0x7e, 0x25, 0xd0, 0x68, 0xc3, 0x9f}}),
	darterProtocol(version1, "Darter NetworkDirect 1", GUID{0x2be04c79, 0x51fa, 0x4d36, [8]byte{0x8c, 0xd2, 0x09, 0xb7, 0x4a, 0xe3, 0x15, 0x6d}}),
}

func darterProtocol(version int32, name string, provider GUID) protocol {
	return protocol{
		provider: provider, name: name, version: version,
		serviceFlags: services, providerFlags: hidden | networkDirect,
		family: familyIPv6, socketType: noSockets,
	}
}

// networkDirectVersion returns 1 or 2, or 0 if programs wouldn't take p for a NetworkDirect provider.
func (p protocol) networkDirectVersion() int {
	switch {
	case p.serviceFlags&services != services, p.providerFlags&hidden == 0,
		p.family != familyIPv4 && p.family != familyIPv6,
		p.socketType != noSockets, p.number != 0, p.maxOffset != 0:
		return 0
	case p.version == version1: // which is older than the flag
		return 1
	case p.version == version2 && p.providerFlags&networkDirect != 0:
		return 2
	}
	return 0
}
