package verbs

// A message is one of those that carry private data.
type message uint8

const (
	connectRequest message = iota
	connectAcceptance
	connectRejection
	serviceRequest
	serviceAnswer
	messages
)

// driverRoomy is driver.Roomy.
type driverRoomy = interface {
	PrivateRoom() (acceptance, rejection, serviceRequest, serviceAnswer int)
}

func (d *Device) checkPrivateData(in message, data []byte) error {
	limit := d.limits.PrivateData
	if roomy, ok := bareDevice(d.driver).(driverRoomy); ok {
		room := [messages]int{connectRequest: limit}
		room[connectAcceptance], room[connectRejection], room[serviceRequest], room[serviceAnswer] = roomy.PrivateRoom()
		limit = room[in]
	}
	return checkRange("the length of the private data", len(data), limit)
}
