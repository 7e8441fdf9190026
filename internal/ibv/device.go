package ibv

import (
	"math/bits"
	"syscall"
)

// WithDevices calls use with the result of ibv_get_device_list. A device outlives the call only if it
// has been opened.
func WithDevices(use func([]*Device) error) error {
	var count int32
	list, err := create[*Device](lib.getDeviceList, ptr(&count))
	if err != nil {
		return err
	}
	defer func() { _, _ = invoke(lib.freeDeviceList, ptr(list)) }()
	return use(arrayAt(list, int(count)))
}

// Name returns the kernel's name for the device.
func (d *Device) Name() string { return text(d.name[:]) }

// Node returns the name of the device's file in /dev/infiniband.
func (d *Device) Node() string { return text(d.node[:]) }

// Open is ibv_open_device.
func (d *Device) Open() (*Context, error) { return create[Context](lib.openDevice, ptr(d)) }

// Close is ibv_close_device.
func (c *Context) Close() error { return do(lib.closeDevice, ptr(c)) }

// Query is ibv_query_device.
func (c *Context) Query() (attr DeviceAttr, err error) {
	err = do(lib.queryDevice, ptr(c), ptr(&attr))
	return attr, err
}

// QueryPort is ibv_query_port.
func (c *Context) QueryPort(port uint8) (attr PortAttr, err error) {
	err = do(lib.queryPort, ptr(c), num(port), ptr(&attr))
	return attr, err
}

// GIDs is ibv_query_gid_table. It takes the sum of the lengths of the ports' tables.
func (c *Context) GIDs(room int) ([]GIDEntry, error) {
	entries := make([]GIDEntry, max(room, 1))
	result, _ := invoke(lib.queryGIDs, ptr(c), ptr(&entries[0]), num(len(entries)), num(0), num(sizeOf(&entries[0])))
	if int(result) < 0 {
		return nil, codeOf(result)
	}
	return entries[:result], nil
}

// PKeyIndex is ibv_get_pkey_index.
func (c *Context) PKeyIndex(port uint8, key uint16) (uint16, error) {
	result, _ := invoke(lib.pkeyIndex, ptr(c), num(port), num(bits.ReverseBytes16(key)))
	if int32(result) < 0 {
		return 0, syscall.ENOENT
	}
	return uint16(result), nil
}

// NextEvent is ibv_get_async_event. It calls use, during which the subject can't be destroyed, and then
// acknowledges the event.
func (c *Context) NextEvent(use func(AsyncEvent)) error {
	var event AsyncEvent
	if err := do(lib.getAsyncEvent, ptr(c), ptr(&event)); err != nil {
		return err
	}
	use(event)
	_, _ = invoke(lib.ackAsyncEvent, ptr(&event))
	return nil
}

// Port returns the subject of an event about a port.
func (e AsyncEvent) Port() uint8 { return uint8(e.Subject) }
