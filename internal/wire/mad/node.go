package mad

import "bytes"

// A NodeType says what a node is.
type NodeType uint8

// The types of node.
const (
	Adapter NodeType = 1 + iota
	Switch
	Router
)

// String returns the type's name, in lower case.
func (t NodeType) String() string { return nameOf(t, "", "adapter", "switch", "router") }

// nameOf returns the name in a value's place, or nothing if there is none.
func nameOf[T ~uint8](value T, names ...string) string {
	if int(value) >= len(names) {
		return ""
	}
	return names[value]
}

// NodeInfo is the value of AttrNodeInfo.
type NodeInfo struct {
	Type NodeType
	// PortCount leaves out a switch's port 0.
	PortCount uint8
	GUID      uint64
	// LocalPort is the one that the request came in by.
	LocalPort uint8
	// PortGUID is that port's, or on a switch port 0's.
	PortGUID uint64
	// Vendor has 24 bits.
	Vendor uint32
	Device uint16
}

// Parse decodes the attribute.
func (n *NodeInfo) Parse(d *Data) error {
	*n = NodeInfo{
		Type: NodeType(d[2]), PortCount: d[3], GUID: be.Uint64(d[12:]), PortGUID: be.Uint64(d[20:]),
		Device: be.Uint16(d[30:]), LocalPort: d[36], Vendor: be.Uint32(d[36:]) & 0xffffff,
	}
	if n.Type < Adapter || n.Type > Router || n.LocalPort > n.PortCount || n.LocalPort == 0 && n.Type != Switch {
		return ErrField
	}
	return nil
}

// Put encodes the attribute.
func (n *NodeInfo) Put(d *Data) {
	*d = Data{Version, Version, byte(n.Type), n.PortCount}
	be.PutUint64(d[12:], n.GUID)
	be.PutUint64(d[20:], n.PortGUID)
	be.PutUint16(d[30:], n.Device)
	be.PutUint32(d[36:], n.Vendor)
	d[36] = n.LocalPort
}

// NodeDescription returns the text in the value of AttrNodeDescription, which it aliases. It can be any bytes.
func NodeDescription(d *Data) []byte {
	text, _, _ := bytes.Cut(d[:], []byte{0})
	return bytes.TrimSpace(text)
}

// An SMState is the state of a subnet manager.
type SMState uint8

// The states of a subnet manager.
const (
	Inactive SMState = iota
	Discovering
	Standby
	Master
)

// String returns the state's name, in lower case.
func (s SMState) String() string { return nameOf(s, "inactive", "discovering", "standby", "master") }

// SMInfo is the value of AttrSMInfo, without the manager's key.
type SMInfo struct {
	// Priority has four bits.
	Priority uint8
	State    SMState
}

// Parse decodes the attribute.
func (s *SMInfo) Parse(d *Data) error {
	*s = SMInfo{Priority: d[20] >> 4, State: SMState(d[20] & 0xf)}
	if s.State > Master {
		return ErrField
	}
	return nil
}

// Put encodes the attribute.
func (s *SMInfo) Put(d *Data) { *d = Data{20: s.Priority<<4 | byte(s.State)} }
