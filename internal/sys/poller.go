package sys

// An Interest is a set of conditions to watch a socket for.
type Interest uint32

// The conditions, which have the bits of epoll and poll(2). An error or hang-up satisfies either.
const (
	Readable Interest = 0x1
	Writable Interest = 0x4
)

// AlarmToken is the token of a poller's alarm. No socket may have it.
const AlarmToken = 0

// PollBatch is the most events that [Poller.Ready] returns at once.
const PollBatch = 32
