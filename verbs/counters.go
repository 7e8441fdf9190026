package verbs

// Counters returns the device's counts of what is unusual, such as packets that it has dropped or sent
// again, by name and in a new map. Each provider has its own names, and one may have none.
func (d *Device) Counters() (map[string]uint64, error) {
	if err := d.checkOpen(); err != nil {
		return nil, err
	}
	if counting, ok := bareDevice(d.driver).(interface{ Counters() map[string]uint64 }); ok {
		return counting.Counters(), nil
	}
	return map[string]uint64{}, nil
}
