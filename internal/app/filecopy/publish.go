package filecopy

import "cmp"

// A batch ends at whichever of these it reaches first.
const (
	maxBatchFiles = 1024
	maxBatchBytes = 256 << 20
)

// A publisher syncs whole drafts in batches and then names them. It works on one
// batch in the background while the next is being written.
type publisher struct {
	*Destination
	manifest *manifest
	maxFiles int

	batch []*draft // being gathered
	bytes int64
	done  chan error // holds the last batch's outcome, unless one is under way

	// These belong to whoever has taken the outcome.
	cursor cursor
	named  int
}

func newPublisher(d *Destination, m *manifest) *publisher {
	p := &publisher{Destination: d, manifest: m, done: make(chan error, 1), cursor: cursor{base: d.base, manifest: m}}
	// Two batches are open at once, and get half of the descriptors.
	p.maxFiles = min(maxBatchFiles, openFileLimit()/4)
	p.done <- nil
	return p
}

// add takes over a draft that is whole. It may report the failure of an earlier one.
func (p *publisher) add(d *draft) error {
	p.batch = append(p.batch, d)
	if p.bytes += d.entry.size; len(p.batch) < p.maxFiles && p.bytes < maxBatchBytes {
		return nil
	}
	if err := <-p.done; err != nil {
		p.done <- err
		return err
	}
	batch := p.batch
	p.batch, p.bytes = nil, 0
	go func() { p.done <- p.publish(batch) }()
	return nil
}

// finish publishes the last batch, or drops it if the transfer has failed. It returns
// the number of files that were named, and the first failure.
func (p *publisher) finish(failure error) (named int, err error) {
	defer p.cursor.close()
	if err = cmp.Or(failure, <-p.done); err == nil {
		err = p.publish(p.batch)
	} else {
		p.release(p.batch)
	}
	return p.named, err
}

func (p *publisher) publish(batch []*draft) error {
	defer p.release(batch)
	if err := syncDrafts(p.manifest, batch); err != nil {
		return err
	}
	for _, d := range batch {
		in, err := p.cursor.at(d.entry.parent)
		if err != nil {
			return err
		}
		if err := d.publish(in, p.replace); err != nil {
			return p.namingError(in, p.manifest, d.entry, err)
		}
		p.named++
	}
	if len(p.manifest.entries) > fewEntries {
		return nil
	}
	// A name also changes its file's count of links, which syncing the folder may miss.
	return syncDrafts(p.manifest, batch)
}

func (p *publisher) release(batch []*draft) {
	for _, d := range batch {
		d.release(&p.cursor)
	}
}
