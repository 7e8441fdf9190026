package cm

import (
	"encoding/binary"
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// InfoSize is the most additional information that a REJ or a SIDR_REP holds.
const InfoSize = 72

// A Message is any message. Fields that its kind lacks are ignored by Put, and zeroed by Parse.
// What RoCE has no use for is left out: alternate paths, LIDs, service levels, reliable datagrams.
type Message struct {
	Kind        Kind
	Transaction uint64
	// LocalID and RemoteID are the sender's and the receiver's names for the connection. The first of
	// both kinds of SIDR is the name of the request.
	LocalID, RemoteID uint32
	// Service is in REQ and both kinds of SIDR, and PKey in the two requests.
	Service ServiceID
	PKey    uint16
	// QP is the sender's in REQ, REP and SIDR_REP, and the receiver's in DREQ. QKey is in the first three.
	QP, QKey uint32

	// These are in REQ and REP. PSN is the first that the sender expects to receive.
	GUID                               uint64
	PSN                                uint32
	ResponderResources, InitiatorDepth uint8
	RNRRetries                         uint8
	FlowControl, SRQ                   bool

	// These are in REQ. The timeouts are for an answer from the receiver's manager, and from the sender's.
	Transport                   Transport
	RemoteTimeout, LocalTimeout Timeout
	Retries, CMRetries          uint8
	Path                        Path

	// Delay is how long an ACK may take in REP, and how long the answer in MRA.
	Delay Timeout
	// Subject is what an MRA or a REJ answers.
	Subject Subject
	// Reason is in REJ, Status in SIDR_REP, and Info in both.
	Reason Reason
	Status Status
	Info   []byte

	// Private is padded with zeros by Put, and has the kind's PrivateSize after Parse.
	Private []byte
}

// A Path is the primary path of a REQ.
type Path struct {
	// Local and Remote are the GIDs of the sender and the receiver. Parse unmaps those of IPv4.
	Local, Remote          netip.Addr
	MTU                    MTU
	FlowLabel              uint32
	TrafficClass, HopLimit uint8
	AckTimeout             Timeout
}

func (m *Message) parseBody(b []byte) error {
	be := binary.BigEndian
	if m.LocalID = be.Uint32(b); m.Kind != REQ && m.Kind < SIDRREQ {
		m.RemoteID = be.Uint32(b[4:])
	}
	switch m.Kind {
	case REQ:
		m.Service, m.GUID, m.QKey = ServiceID(be.Uint64(b[8:])), be.Uint64(b[16:]), be.Uint32(b[28:])
		m.QP, m.ResponderResources, m.InitiatorDepth = number(b[32:]), b[35], b[39]
		m.RemoteTimeout, m.Transport, m.FlowControl = Timeout(b[43]>>3), Transport(b[43]>>1&3), b[43]&1 != 0
		m.PSN, m.LocalTimeout, m.Retries = number(b[44:]), Timeout(b[47]>>3), b[47]&7
		m.PKey, m.RNRRetries, m.CMRetries, m.SRQ = be.Uint16(b[48:]), b[50]&7, b[51]>>4, b[51]&8 != 0
		m.Path = Path{
			Local: netip.AddrFrom16([16]byte(b[56:])).Unmap(), Remote: netip.AddrFrom16([16]byte(b[72:])).Unmap(),
			MTU: MTU(b[50] >> 4), FlowLabel: be.Uint32(b[88:]) >> 12,
			TrafficClass: b[92], HopLimit: b[93], AckTimeout: Timeout(b[95] >> 3),
		}
	case MRA:
		m.Subject, m.Delay = Subject(b[8]>>6), Timeout(b[9]>>3)
	case REJ:
		m.Subject, m.Reason = Subject(b[8]>>6), Reason(be.Uint16(b[10:]))
		return m.parseInfo(b[12:], b[9]>>1)
	case REP:
		m.QKey, m.QP, m.PSN = be.Uint32(b[8:]), number(b[12:]), number(b[20:])
		m.ResponderResources, m.InitiatorDepth, m.GUID = b[24], b[25], be.Uint64(b[28:])
		m.Delay, m.FlowControl, m.RNRRetries, m.SRQ = Timeout(b[26]>>3), b[26]&1 != 0, b[27]>>5, b[27]&0x10 != 0
	case DREQ:
		m.QP = number(b[8:])
	case SIDRREQ:
		m.PKey, m.Service = be.Uint16(b[4:]), ServiceID(be.Uint64(b[8:]))
	case SIDRREP:
		m.Status, m.QP, m.Service, m.QKey = Status(b[4]), number(b[8:]), ServiceID(be.Uint64(b[12:])), be.Uint32(b[20:])
		return m.parseInfo(b[24:], b[5])
	}
	return nil
}

func (m *Message) parseInfo(b []byte, n uint8) error {
	if n > InfoSize {
		return ErrField
	}
	if n > 0 {
		m.Info = b[:n:n]
	}
	return nil
}

func (m *Message) putBody(b []byte) {
	be := binary.BigEndian
	if be.PutUint32(b, m.LocalID); m.Kind != REQ && m.Kind < SIDRREQ {
		be.PutUint32(b[4:], m.RemoteID)
	}
	switch m.Kind {
	case REQ:
		be.PutUint64(b[8:], uint64(m.Service))
		be.PutUint64(b[16:], m.GUID)
		be.PutUint32(b[28:], m.QKey)
		putNumber(b[32:], m.QP, m.ResponderResources)
		b[39], b[43] = m.InitiatorDepth, byte(m.RemoteTimeout)<<3|byte(m.Transport)&3<<1|bit(m.FlowControl)
		putNumber(b[44:], m.PSN, byte(m.LocalTimeout)<<3|m.Retries&7)
		be.PutUint16(b[48:], m.PKey)
		b[50], b[51] = byte(m.Path.MTU)<<4|m.RNRRetries&7, m.CMRetries<<4|bit(m.SRQ)<<3
		const permissiveLIDs = 0xffff_ffff
		be.PutUint32(b[52:], permissiveLIDs)
		*(*[16]byte)(b[56:]), *(*[16]byte)(b[72:]) = m.Path.Local.As16(), m.Path.Remote.As16()
		be.PutUint32(b[88:], m.Path.FlowLabel<<12)
		b[92], b[93], b[95] = m.Path.TrafficClass, m.Path.HopLimit, byte(m.Path.AckTimeout)<<3
	case MRA:
		b[8], b[9] = byte(m.Subject)<<6, byte(m.Delay)<<3
	case REJ:
		b[8], b[9] = byte(m.Subject)<<6, byte(len(m.Info))<<1
		be.PutUint16(b[10:], uint16(m.Reason))
		fill(b[12:][:0:InfoSize], m.Info)
	case REP:
		be.PutUint32(b[8:], m.QKey)
		putNumber(b[12:], m.QP, 0)
		putNumber(b[20:], m.PSN, 0)
		b[24], b[25] = m.ResponderResources, m.InitiatorDepth
		b[26], b[27] = byte(m.Delay)<<3|bit(m.FlowControl), m.RNRRetries<<5|bit(m.SRQ)<<4
		be.PutUint64(b[28:], m.GUID)
	case DREQ:
		putNumber(b[8:], m.QP, 0)
	case SIDRREQ:
		be.PutUint16(b[4:], m.PKey)
		be.PutUint64(b[8:], uint64(m.Service))
	case SIDRREP:
		b[4], b[5] = byte(m.Status), byte(len(m.Info))
		putNumber(b[8:], m.QP, 0)
		be.PutUint64(b[12:], uint64(m.Service))
		be.PutUint32(b[20:], m.QKey)
		fill(b[24:][:0:InfoSize], m.Info)
	}
}

// number returns a field of 24 bits, which another byte follows.
func number(b []byte) uint32 { return binary.BigEndian.Uint32(b) >> 8 }

func putNumber(b []byte, n uint32, next byte) {
	binary.BigEndian.PutUint32(b, n&ib.NumberMask<<8|uint32(next))
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
