package match

import "slices"

// A tail holds the receives that are in no head. Finding a message's costs one look-up
// for each class.
type tail struct {
	buckets buckets[Receive]
	classes []population
	serial  uint64
}

type population struct {
	class
	count int
}

func (t *tail) add(d *Domain, r *Receive) {
	t.serial++
	r.domain, r.serial, r.inDomain.value, r.inBucket.value = d, t.serial, r, r
	d.tail.push(&r.inDomain)
	t.buckets.push(r.key(), &r.inBucket)
	if r.From != nil {
		r.inSource.value = r
		r.From.tail.push(&r.inSource)
	}
	t.count(r, +1)
}

func (t *tail) remove(r *Receive) {
	r.domain.tail.remove(&r.inDomain)
	r.domain = nil
	t.buckets.remove(r.key(), &r.inBucket)
	if r.From != nil {
		r.From.tail.remove(&r.inSource)
	}
	t.count(r, -1)
}

func (t *tail) count(r *Receive, change int) {
	i := slices.IndexFunc(t.classes, func(p population) bool { return p.class == r.class() })
	if i < 0 {
		t.classes = append(t.classes, population{r.class(), change})
	} else if t.classes[i].count += change; t.classes[i].count == 0 {
		t.classes = slices.Delete(t.classes, i, i+1)
	}
}

// find returns the oldest receive that matches, or nil.
func (t *tail) find(from *Source, tag uint64) (oldest *Receive) {
	for _, p := range t.classes {
		if r := t.buckets.oldest(p.key(from, tag)); r != nil && (oldest == nil || r.serial < oldest.serial) {
			oldest = r
		}
	}
	return oldest
}

// refill moves a locked domain's oldest receives into its head.
func (t *tail) refill(d *Domain) {
	for d.tail.first != nil && d.count < d.room {
		r := d.tail.first.value
		t.remove(r)
		d.Push(r)
	}
}
