package mpa

import (
	"encoding/binary"
	"errors"
)

const (
	// StartupHeaderSize is the size of a startup frame without private data.
	StartupHeaderSize = 20
	// MaxPrivateData is the limit on private data, the enhanced part included.
	MaxPrivateData = 512
	// EnhancedSize is how much of the private data an enhanced frame takes.
	EnhancedSize = 4

	// MaxReadDepth is the largest IRD or ORD that can be negotiated.
	MaxReadDepth = 0x3FFE
	// ReadDepthUnset is the IRD or ORD that leaves the depth to the application.
	ReadDepthUnset = 0x3FFF
)

const (
	requestKey = "MPA ID Req Frame"
	replyKey   = "MPA ID Rep Frame"
	keySize    = len(requestKey)

	flagMarkers  = 0x80
	flagCRC      = 0x40
	flagReject   = 0x20
	flagEnhanced = 0x10

	enhancedRevision = 2

	// The enhanced data is one word: A, B, 14 bits of IRD, C, D, 14 bits of ORD.
	flagPeerToPeer = 1 << 31
	flagRTRSend    = 1 << 30
	flagRTRWrite   = 1 << 15
	flagRTRRead    = 1 << 14
	readDepthMask  = 1<<14 - 1
)

// Errors in a startup frame.
var (
	ErrLength      = errors.New("mpa: startup frame is not as long as its header says")
	ErrKey         = errors.New("mpa: peer sent no MPA request or reply; check that it speaks iWARP")
	ErrPrivateData = errors.New("mpa: private data is longer than 512 bytes")
	ErrEnhanced    = errors.New("mpa: enhanced startup frame lacks its IRD and ORD")
)

// RTR is a set of the zero-length messages with which the initiator of a
// peer-to-peer connection can signal that it is ready to receive.
type RTR uint8

// The ready-to-receive messages of RFC 6581.
const (
	RTRSend RTR = 1 << iota
	RTRWrite
	RTRRead
)

// Startup is an MPA request or reply.
type Startup struct {
	Reply      bool // sent by the responder
	Markers    bool // the sender needs markers in the FPDUs it receives
	CRC        bool // the sender wants CRCs; either side turns them on for both
	Reject     bool // the connection is refused; only in a reply
	Enhanced   bool // PeerToPeer, IRD, ORD and RTR are present; needs Revision 2 or later
	PeerToPeer bool // the initiator opens with a ready-to-receive message

	Revision uint8
	IRD, ORD uint16 // the sender's inbound and outbound RDMA Read depths
	RTR      RTR    // empty unless PeerToPeer

	// PrivateData is the application's part, without the enhanced data.
	PrivateData []byte
}

// StartupSize returns the size of a whole startup frame from its first
// [StartupHeaderSize] bytes.
func StartupSize(header []byte) (int, error) {
	if len(header) < StartupHeaderSize {
		return 0, ErrLength
	}
	if key := header[:keySize]; string(key) != requestKey && string(key) != replyKey {
		return 0, ErrKey
	}
	private := int(binary.BigEndian.Uint16(header[keySize+2:]))
	if private > MaxPrivateData {
		return 0, ErrPrivateData
	}
	return StartupHeaderSize + private, nil
}

// ParseStartup decodes b, which is exactly one startup frame. The result's
// PrivateData aliases b.
//
// Flags that a receiver must ignore come back clear. Whether the revision and
// the options are acceptable is for the caller to judge.
func ParseStartup(b []byte) (Startup, error) {
	size, err := StartupSize(b)
	if err != nil {
		return Startup{}, err
	}
	if len(b) != size {
		return Startup{}, ErrLength
	}
	flags, revision := b[keySize], b[keySize+1]
	reply := string(b[:keySize]) == replyKey
	s := Startup{
		Reply:    reply,
		Markers:  flags&flagMarkers != 0,
		CRC:      flags&flagCRC != 0,
		Reject:   flags&flagReject != 0 && reply,
		Enhanced: flags&flagEnhanced != 0 && revision >= enhancedRevision,
		Revision: revision,
	}
	private := b[StartupHeaderSize:size:size]
	if s.Enhanced {
		if len(private) < EnhancedSize {
			return Startup{}, ErrEnhanced
		}
		s.setEnhancedData(binary.BigEndian.Uint32(private))
		private = private[EnhancedSize:]
	}
	if len(private) > 0 {
		s.PrivateData = private
	}
	return s, nil
}

// Append appends the frame to b. An IRD or ORD too large for its field is sent
// as [MaxReadDepth]. Append panics if the private data exceeds [MaxPrivateData],
// so check what an application supplies.
func (s *Startup) Append(b []byte) []byte {
	private := len(s.PrivateData)
	if s.Enhanced {
		private += EnhancedSize
	}
	if private > MaxPrivateData {
		panic(ErrPrivateData)
	}
	key := requestKey
	if s.Reply {
		key = replyKey
	}
	flags := when(s.Markers, flagMarkers) | when(s.CRC, flagCRC) |
		when(s.Reject && s.Reply, flagReject) | when(s.Enhanced, flagEnhanced)

	b = append(b, key...)
	b = append(b, byte(flags), s.Revision)
	b = binary.BigEndian.AppendUint16(b, uint16(private))
	if s.Enhanced {
		b = binary.BigEndian.AppendUint32(b, s.enhancedData())
	}
	return append(b, s.PrivateData...)
}

func (s *Startup) enhancedData() uint32 {
	word := clampReadDepth(s.IRD)<<16 | clampReadDepth(s.ORD)
	if !s.PeerToPeer {
		return word
	}
	return word | flagPeerToPeer | when(s.RTR&RTRSend != 0, flagRTRSend) |
		when(s.RTR&RTRWrite != 0, flagRTRWrite) | when(s.RTR&RTRRead != 0, flagRTRRead)
}

func (s *Startup) setEnhancedData(word uint32) {
	s.IRD = uint16(word >> 16 & readDepthMask)
	s.ORD = uint16(word & readDepthMask)
	s.PeerToPeer = word&flagPeerToPeer != 0
	if !s.PeerToPeer {
		return
	}
	if word&flagRTRSend != 0 {
		s.RTR |= RTRSend
	}
	if word&flagRTRWrite != 0 {
		s.RTR |= RTRWrite
	}
	if word&flagRTRRead != 0 {
		s.RTR |= RTRRead
	}
}

func clampReadDepth(depth uint16) uint32 {
	if depth > ReadDepthUnset {
		return MaxReadDepth
	}
	return uint32(depth)
}

func when(set bool, flag uint32) uint32 {
	if set {
		return flag
	}
	return 0
}

// String names the messages in the set.
func (r RTR) String() string {
	return [...]string{"none", "send", "write", "send|write", "read", "send|read", "write|read", "send|write|read"}[r&7]
}
