package verbs

// SRQOptions configures a shared receive queue.
type SRQOptions struct {
	// Depth is how many receives can be posted; by default 128.
	Depth int
	// Pieces is the longest scatter list of a receive; by default 4.
	Pieces int
}

// An SRQ is a shared receive queue: one pool of receives for many queue pairs.
// A receive completes on the queue of the pair whose message took it. It is safe
// for concurrent use.
type SRQ struct {
	object
	driver driverSRQ
	pd     *PD
	pieces int
}

// NewSRQ creates a shared receive queue, which the caller must close.
func (pd *PD) NewSRQ(options SRQOptions) (*SRQ, error) {
	d, srq := pd.device, &SRQ{pd: pd}
	if !d.caps.SharedReceive {
		return nil, d.lacks("shared receive queues")
	}
	err := d.create(&srq.object, kindSRQ, d.limits.SharedReceiveQueues, func() (err error) {
		if err := settle(
			setting{"Depth", &options.Depth, defaultDepth, d.limits.QueueDepth},
			setting{"Pieces", &options.Pieces, defaultPieces, d.limits.Pieces},
		); err != nil {
			return err
		}
		srq.pieces = options.Pieces
		srq.driver, err = pd.driver.NewSRQ(options, d.notifier(Event{SRQ: srq}))
		return err
	}, &pd.object)
	if err != nil {
		return nil, err
	}
	return srq, nil
}

// PostRecv adds receives, as [QP.PostRecv] does.
func (srq *SRQ) PostRecv(requests []RecvRequest) (int, error) {
	return postRecvs(srq.driver.PostRecv, requests, srq.pieces)
}

// SetLimit asks for one [EventSRQLimit] when a message next leaves fewer than
// limit receives. Zero withdraws the request.
func (srq *SRQ) SetLimit(limit int) error {
	if err := checkRange("the limit", limit, srq.device.limits.QueueDepth); err != nil {
		return err
	}
	return srq.driver.SetLimit(limit)
}

// Resize changes the depth, keeping the receives. It fails with [ErrInvalid] if
// they wouldn't fit.
func (srq *SRQ) Resize(depth int) error {
	if err := checkDepth(depth, srq.device.limits.QueueDepth); err != nil {
		return err
	}
	return srq.driver.Resize(depth)
}

// Close releases the queue, and drops its receives without completions. It fails
// with [ErrInUse] while a queue pair uses the queue.
func (srq *SRQ) Close() error { return srq.close(srq.driver.Close) }
