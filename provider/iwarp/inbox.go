package iwarp

import (
	"errors"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
)

const (
	// bufferSize holds the largest frame that a peer can send, and the start of the next.
	bufferSize = 96 << 10
	// minDirect is the payload from which a system call of its own costs less than
	// a copy.
	minDirect = 16 << 10
	// While large frames are arriving, a read takes only glance bytes beyond what it
	// can place, so that the next payload isn't copied either. That ends after
	// bulkMemory small frames.
	glance     = 256
	bulkMemory = 4
	// tail is the end of a payload that always passes through the buffer, so that it
	// can be stored last.
	tail = 8
)

// A frame is an incoming frame whose header has been parsed.
type frame struct {
	header ddp.Header
	opcode rdmap.Opcode
	length int // of the payload
}

// An inbox cuts the stream into frames. Small ones are read many at a time and
// copied out; the payload of a large one is read straight into its place.
type inbox struct {
	buffer     []byte
	start, end int    // the unparsed part of buffer
	total      uint64 // bytes read so far
	bulk       int

	frame  frame
	active bool   // frame has been accepted, but hasn't all arrived
	placed int    // of its payload
	crc    uint32 // of what has arrived
	// unverified is set while a header is judged ahead of its CRC. A fault in it may be the
	// wire's, so it ends nothing: the frame is judged again when it is whole.
	unverified bool
}

func newInbox() inbox { return inbox{buffer: make([]byte, bufferSize)} }

// receive reads and handles frames, until the socket is empty or the budget spent.
func (c *conn) receive() (moved bool) {
	if c.paused {
		c.paused, c.starved = false, false
		if moved = c.parseAll(); c.qp.Inlet != nil && c.qp.Inlet.Enough() {
			return moved
		}
	}
	for budget := passBudget; budget > 0 && !c.ended && !c.paused; {
		n, full := c.read()
		if n == 0 {
			c.letSocketFill()
			break
		}
		moved, budget = true, budget-n
		if c.parseAll(); !full {
			break
		}
	}
	return moved || c.ended
}

func (c *conn) parseAll() (moved bool) {
	for !c.ended {
		if c.qp.Inlet != nil {
			moved = c.takeWhole() || moved
		}
		if c.paused || !c.parse() {
			break
		}
		moved = true
	}
	return moved
}

// fillPauses makes about three microseconds.
const fillPauses = 128

// letSocketFill follows a read that found nothing in the middle of a long message.
// Trying again at once would fight the kernel for the socket's lock, and take the
// message in scraps that each cost an acknowledgement.
func (c *conn) letSocketFill() {
	if c.in.bulk > 0 && (c.in.active || c.writing || c.sendOffset > 0 || c.readOffset > 0) {
		for range fillPauses {
			sys.Pause()
		}
	}
}

// read makes one system call. If it filled all that it was given, more may be waiting.
func (c *conn) read() (n int, full bool) {
	in := &c.in
	if in.start > 0 {
		in.start, in.end = 0, copy(in.buffer, in.buffer[in.start:in.end])
	}
	var direct []byte
	spare := in.buffer[in.end:]
	if rest := in.frame.length - in.placed; in.active && rest > tail+glance {
		if direct = c.sink(rest - tail); direct == nil {
			return 0, false
		}
		if len(direct) == rest-tail || len(direct) >= minDirect {
			spare = spare[:glance]
		}
	} else if in.bulk > 0 && (in.active || in.end < mpa.LengthSize+ddp.UntaggedSize) {
		spare = spare[:2*glance]
	}
	c.vector.Add(direct)
	c.vector.Add(spare)
	n, err := c.socket.Read(&c.vector)
	if err != nil {
		c.lost(err)
	}
	placed := min(n, len(direct))
	c.notePlaced(direct[:placed])
	in.end += n - placed
	in.total += uint64(n)
	return n, n == len(direct)+len(spare)
}

func (c *conn) notePlaced(b []byte) {
	c.in.placed += len(b)
	if c.out.crc && len(b) > 0 {
		c.in.crc = mpa.UpdateCRC(c.in.crc, b)
	}
}

// parse takes what it can of one frame from the buffer, and reports whether it got
// to the end of it.
func (c *conn) parse() bool {
	in := &c.in
	if in.active {
		return c.continueFrame()
	}
	b := in.buffer[in.start:in.end]
	if len(b) < mpa.LengthSize {
		return false
	}
	ulpdu := mpa.Length(b)
	if size := mpa.FrameSize(ulpdu); len(b) >= size {
		in.start += size
		done := c.wholeFrame(b[:mpa.LengthSize+ulpdu], b[mpa.LengthSize+ulpdu:size])
		if c.paused {
			in.start -= size
		}
		return done
	}
	// Only a whole, sound frame lets a responder transmit.
	if ulpdu >= minDirect && len(b) >= mpa.LengthSize+ddp.UntaggedSize && !c.muted {
		return c.beginFrame(b, ulpdu)
	}
	return false
}

func (c *conn) wholeFrame(b, trailer []byte) bool {
	if c.out.crc && !mpa.CheckTrailer(trailer, mpa.UpdateCRC(0, b)) {
		return c.badCRC()
	}
	f := &c.in.frame
	if !c.parseHeader(b[mpa.LengthSize:], len(b)-mpa.LengthSize) {
		return false
	}
	payload := b[len(b)-f.length:]
	if f.length >= minDirect && c.placesDirectly(f.opcode) {
		c.in.bulk = bulkMemory
	} else {
		c.in.bulk = max(c.in.bulk-1, 0)
	}
	if !carriesData(f.opcode) {
		return c.control(payload)
	}
	if c.opensMessage(f) {
		return c.openMessage(f, payload)
	}
	c.in.placed = 0
	return c.admit() && c.store(payload) && c.finish()
}

// placesDirectly reports whether such a payload may be placed before all of it has arrived. The
// program sees a write as it lands, and may change it at once, so its CRC is checked in the
// buffer first. Other payloads are hidden until their completion.
func (c *conn) placesDirectly(opcode rdmap.Opcode) bool {
	return carriesData(opcode) && (!c.out.crc || opcode != rdmap.Write)
}

// beginFrame starts to place a large frame before all of it has arrived.
func (c *conn) beginFrame(b []byte, ulpdu int) bool {
	in := &c.in
	in.unverified = c.out.crc
	admitted := c.parseHeader(b[mpa.LengthSize:], ulpdu) && c.placesDirectly(in.frame.opcode) && c.admit()
	if in.unverified = false; !admitted {
		return false
	}
	head := b[:mpa.LengthSize+in.frame.header.Size()]
	in.start += len(head)
	in.active, in.placed, in.bulk = true, 0, bulkMemory
	if c.out.crc {
		in.crc = mpa.UpdateCRC(0, head)
	}
	return c.continueFrame()
}

func (c *conn) continueFrame() bool {
	in, f := &c.in, &c.in.frame
	b := in.buffer[in.start:in.end]
	payload := b[:min(len(b), f.length-in.placed)]
	if !c.store(payload) {
		return false
	}
	c.notePlaced(payload)
	in.start += len(payload)

	size := mpa.TrailerSize(f.header.Size() + f.length)
	if b = b[len(payload):]; in.placed < f.length || len(b) < size {
		return false
	}
	in.start, in.active = in.start+size, false
	if c.out.crc && !mpa.CheckTrailer(b[:size], in.crc) {
		return c.badCRC()
	}
	return c.finish()
}

// parseHeader fills in the current frame from the start of a ULPDU, and checks what
// all opcodes have in common.
func (c *conn) parseHeader(b []byte, ulpdu int) bool {
	if c.muted {
		return c.parseFirstHeader(b, ulpdu)
	}
	f := &c.in.frame
	h := &f.header
	err := h.Parse(b)
	if errors.Is(err, ddp.ErrShort) {
		return c.violation(rdmap.DDPCatastrophic, nil)
	}
	f.length = ulpdu - h.Size()
	if err != nil {
		if h.Tagged {
			return c.violation(rdmap.TaggedInvalidVersion, f)
		}
		return c.violation(rdmap.UntaggedInvalidVersion, f)
	}
	if c.dialect == undecided {
		c.learnDialect(f)
	}
	switch f.opcode, err = c.parseControl(h.Control); {
	case err != nil && errors.Is(err, rdmap.ErrVersion):
		return c.violation(rdmap.InvalidVersion, f)
	case err != nil || f.opcode.Tagged() != h.Tagged:
		return c.violation(rdmap.UnexpectedOpcode, f)
	case h.Tagged || f.opcode == rdmap.Terminate:
		return true
	case h.Queue != f.opcode.Queue():
		return c.violation(rdmap.InvalidQueue, f)
	case h.MSN != c.receivedMSN[h.Queue]+1:
		return c.violation(rdmap.InvalidMSN, f)
	}
	return true
}
