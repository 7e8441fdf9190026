package verbs

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
)

// Capabilities lists the optional features of a device. It is a plain value. A
// call that needs a missing one returns [ErrUnsupported].
type Capabilities struct {
	// Atomics covers OpFetchAdd and OpCompareSwap.
	Atomics bool `json:"atomics"`
	// WriteImmediate covers OpWriteImmediate.
	WriteImmediate bool `json:"write_immediate"`
	// SendImmediate covers OpSendImmediate.
	SendImmediate bool `json:"send_immediate"`
	// Windows covers [MW], OpBind, OpInvalidate and OpSendInvalidate.
	Windows bool `json:"windows"`
	// SharedReceive covers [SRQ].
	SharedReceive bool `json:"shared_receive"`
	// Datagrams covers queue pairs of type [Datagram], [AH], multicast and [Device.Resolve].
	Datagrams bool `json:"datagrams"`
	// OutOfBand covers connecting by [QP.Address] and [QP.Modify].
	OutOfBand bool `json:"out_of_band"`
	// Sockets covers connecting on the program's own TCP connection, by [QP.ConnectSocket] and
	// [Device.AwaitRequest].
	Sockets bool `json:"sockets"`
	// ReceiverNotReady means that a message waits for a receive to be posted.
	// Without it, a message that finds none ends the connection.
	ReceiverNotReady bool `json:"receiver_not_ready"`
	// Acknowledged means that a send or write completes once the peer has it,
	// and reports the peer's refusal. Without it, such a request completes once
	// the transport has it, and a refusal fails the queue pair later.
	Acknowledged bool `json:"acknowledged"`
	// HostAtomics means that atomics interlock with those of the target's processor.
	HostAtomics bool `json:"host_atomics"`
	// Confidential means that no network carries the bytes in clear: they stay on
	// this host, or are encrypted.
	Confidential bool `json:"confidential"`
	// TagOffload means that package darter can have the device match tagged
	// messages, and place them straight into the receiver's buffer.
	TagOffload bool `json:"tag_offload"`
	// Patterns means that the device itself applies the patterns of a request, and sends
	// a peer that can do likewise their description. Without it they still work, by
	// scatter-gather lists and packing. A write or read then takes a request of the device's
	// for each remote run, so a write can be refused in part, and [OpRecvWrite] has the length
	// of the last. A receive's bytes may land as late as when its completion is polled.
	Patterns bool `json:"patterns"`
	// ChosenAddresses covers [MROptions.Addr] and [MROptions.ZeroBased].
	ChosenAddresses bool `json:"chosen_addresses"`
	// QPAccess covers taking rights away from [QPAttrs.Access].
	QPAccess bool `json:"qp_access"`
	// SharedResize covers making an [SRQ] deeper than it was made.
	SharedResize bool `json:"shared_resize"`
	// Pinning means that a region locks its pages in memory. Registering then takes time in
	// proportion to the size, and counts against the process's limit on locked memory. A chosen
	// address must equal the memory's own modulo the page size.
	Pinning bool `json:"pinning"`
	// ExactStatus means that both ends of a refused request get the [Status] that describes the refusal.
	// Without it, either may get another, or see only a disconnection.
	ExactStatus bool `json:"exact_status"`
	// ExactSolicited means that a completion tells whether its message had the [Solicited] flag. Without
	// it, [Completion.Solicited] is never set, and a queue that is armed with [ArmSolicited] may fire early.
	ExactSolicited bool `json:"exact_solicited"`
}

// Limits lists the largest values that a device accepts. It is a plain value. A
// call that exceeds one returns [ErrLimit].
type Limits struct {
	// MessageSize is the bytes in one request.
	MessageSize int `json:"message_size"`
	// DatagramSize is the bytes in one datagram. A path may take less: see [AH.MTU].
	DatagramSize int `json:"datagram_size"`
	// Pieces is the length of a scatter-gather list.
	Pieces int `json:"pieces"`
	// ReadPieces is the length of the list of a read, which may be less.
	ReadPieces int `json:"read_pieces"`
	// Inline is the bytes of inline data in one request.
	Inline int `json:"inline"`
	// QueueDepth is the depth of a send, receive or shared receive queue.
	QueueDepth int `json:"queue_depth"`
	// CQDepth is the depth of a completion queue.
	CQDepth int `json:"cq_depth"`
	// Reads is the reads and atomics outstanding in each direction of a
	// connection.
	Reads int `json:"reads"`
	// PrivateData is the bytes that go with a connection request or its answer. Provider
	// roce takes more where rdma_cm does: 196 in an acceptance, 148 in a rejection, and 180 in
	// [Device.Resolve] with 136 in its answer.
	PrivateData int `json:"private_data"`
	// Backlog is the connection requests that wait at a listener.
	Backlog int `json:"backlog"`
	// Domains is the number of protection domains.
	Domains int `json:"domains"`
	// Regions is the number of memory regions.
	Regions int `json:"regions"`
	// Windows is the number of memory windows.
	Windows int `json:"windows"`
	// CompletionQueues is the number of completion queues.
	CompletionQueues int `json:"completion_queues"`
	// QueuePairs is the number of queue pairs.
	QueuePairs int `json:"queue_pairs"`
	// SharedReceiveQueues is the number of shared receive queues.
	SharedReceiveQueues int `json:"shared_receive_queues"`
	// AddressHandles is the number of address handles.
	AddressHandles int `json:"address_handles"`
	// Groups is the multicast groups that one queue pair is attached to.
	Groups int `json:"groups"`
}

// A Device is an open transport, and the root of all other objects. A provider's
// Open returns one, which the caller must close. It is safe for concurrent use.
type Device struct {
	object
	driver driverDevice
	name   string
	caps   Capabilities
	limits Limits
	log    *slog.Logger
	events eventQueue

	wire, adapter string

	traceRefs bool
	graph     sync.Mutex // guards the holders of every object, and the fields below
	counts    [kinds]int
	serials   [kinds]uint64
}

func newDevice(driver driverDevice) *Device {
	d := &Device{driver: driver, log: driver.Logger(), traceRefs: debugRefs()}
	d.name, d.caps, d.limits = driver.Describe()
	if !d.caps.Patterns {
		d.driver = withFallback(driver, d.limits)
	}
	d.device, d.kind = d, kindDevice
	d.events.init()
	if identified, ok := driver.(driverIdentified); ok {
		d.wire, d.adapter = identified.Identify()
	}
	if watched, ok := driver.(driverWatched); ok {
		watched.Watch(d.events.push)
	}
	d.log.Debug("device opened")
	return d
}

// Transport returns the name of the device's transport, such as "shm", "iwarp" or "ibverbs".
func (d *Device) Transport() string { return d.name }

// Wire returns the protocol that the device speaks: "shm", "iwarp", "roce" or "infiniband", or
// "emulated/" and one of those. Devices with the same can be connected, whatever their transports.
func (d *Device) Wire() string { return d.wire }

// Adapter returns the system's name for the device, such as "mlx5_0" or "rxe0". It is empty if Darter
// itself implements the transport.
func (d *Device) Adapter() string { return d.adapter }

// Capabilities returns the optional features that the device has.
func (d *Device) Capabilities() Capabilities { return d.caps }

// Limits returns the largest values that the device accepts.
func (d *Device) Limits() Limits { return d.limits }

// Addresses lists the local addresses worth advertising to a peer, best first,
// in a new slice. It sends nothing.
//
// Given the peer's address, the list starts with the address that has a route to
// it. Given the zero Addr, it is for a peer that could be anywhere. Either way it
// leaves out interfaces that are down, link-local addresses and the private
// bridges of container engines, unless the route to the peer uses one; and it
// has a loopback address only if the peer's own address is one. It is empty if
// the device can't reach the peer. Listen and Connect take any address all the
// same.
func (d *Device) Addresses(peer netip.Addr) ([]netip.Addr, error) {
	if err := d.checkOpen(); err != nil {
		return nil, err
	}
	return d.driver.Addresses(peer.Unmap())
}

// Close releases the device. If any of its objects is still open, Close fails
// with [ErrInUse] and a report of them, which it also logs.
func (d *Device) Close() error {
	err := d.close(func() error {
		d.events.close()
		return d.driver.Close()
	})
	if err != nil {
		d.log.Warn("device not closed", "error", err)
	}
	return err
}

func (d *Device) lacks(feature string) error {
	return fmt.Errorf("%w: device %s has no %s; see its Capabilities", ErrUnsupported, d.name, feature)
}
