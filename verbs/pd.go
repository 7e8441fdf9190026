package verbs

// A PD is a protection domain: its queue pairs, and their peers, can reach its
// regions and windows and no others. It is safe for concurrent use.
type PD struct {
	object
	driver  driverPD
	windows map[*MW]struct{} // guarded by the device's graph lock
}

// NewPD creates a protection domain, which the caller must close.
func (d *Device) NewPD() (*PD, error) {
	pd := &PD{windows: make(map[*MW]struct{})}
	err := d.create(&pd.object, kindPD, d.limits.Domains, func() (err error) {
		pd.driver, err = d.driver.NewPD()
		return err
	})
	if err != nil {
		return nil, err
	}
	return pd, nil
}

// Close releases the domain. It fails with [ErrInUse] while anything made from
// the domain is open.
func (pd *PD) Close() error { return pd.close(pd.driver.Close) }
