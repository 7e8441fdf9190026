package dat

import "sync/atomic"

// A kind is a type of object. [IA.Abort] closes them in this order.
type kind uint8

const (
	kindPSP kind = iota
	kindRSP
	kindCSP
	kindSSP
	kindCR
	kindEP
	kindAH
	kindSRQ
	kindRMR
	kindLMR
	kindEVD
	kindCNO
	kindPZ
	kinds
)

var kindNames = [kinds]string{"psp", "rsp", "csp", "ssp", "cr", "ep", "ah", "srq", "rmr", "lmr", "evd", "cno", "pz"}

// object is what all handles have.
type object struct {
	ia     *IA
	kind   kind
	serial uint64      // its place among those of its kind, by age
	open   atomic.Bool // changes under ia.mu
	users  int         // the objects that hold this one; under ia.mu
	cookie atomic.Uint64
}

// SetCookie keeps a value of the program's with the object: DAT's consumer context.
func (o *object) SetCookie(cookie uint64) { o.cookie.Store(cookie) }

// Cookie returns the value that was last set, or zero. It works after Close too.
func (o *object) Cookie() uint64 { return o.cookie.Load() }

func (o *object) base() *object { return o }

// A member is an object that its adapter can close.
type member interface {
	base() *object
	// destroy closes the object once nothing holds it. The caller has ia.life, and not ia.mu.
	destroy() error
}

// A handle is a pointer to an object, which may be nil.
type handle[T any] interface {
	*T
	base() *object
}

func invalidHandle(subtype Subtype) error {
	return &Error{Code: ErrInvalidHandle, Subtype: subtype, Reason: "the object is nil or closed"}
}

// live returns an error unless h is open.
func live[T any, H handle[T]](h H, subtype Subtype) error {
	if h == nil || !h.base().open.Load() {
		return invalidHandle(subtype)
	}
	return nil
}

// enter locks the adapter of h, if h is open.
func enter[T any, H handle[T]](h H, subtype Subtype) (*IA, error) {
	if err := live(h, subtype); err != nil {
		return nil, err
	}
	ia := h.base().ia
	ia.mu.Lock()
	if !h.base().open.Load() || !ia.open.Load() {
		ia.mu.Unlock()
		return nil, invalidHandle(subtype)
	}
	return ia, nil
}

// memberOf returns an error unless h is open, and belongs to ia.
func memberOf[T any, H handle[T]](ia *IA, h H, subtype Subtype) error {
	if err := live(h, subtype); err != nil {
		return err
	}
	if h.base().ia != ia {
		return failure(ErrInvalidHandle, subtype, "the object belongs to another adapter")
	}
	return nil
}

// closeMember is every object's Close. Under ia.mu, allowed says whether it can be closed. From then on
// the object is no longer open, and takes no new users.
func closeMember[T any, H interface {
	handle[T]
	member
}](h H, subtype Subtype, allowed func() error,
) error {
	if err := live(h, subtype); err != nil {
		return err
	}
	life := &h.base().ia.life
	life.RLock()
	defer life.RUnlock()
	ia, err := enter(h, subtype)
	if err != nil {
		return err
	}
	if allowed != nil {
		err = allowed()
	}
	h.base().open.Store(err != nil)
	ia.mu.Unlock()
	if err != nil {
		return err
	}
	return h.destroy()
}

// unused returns an error if other objects hold o. The caller has ia.mu.
func (o *object) unused(subtype Subtype, users string) error {
	if o.users > 0 {
		return failure(ErrInvalidState, subtype, "still in use by %d %s; close those first", o.users, users)
	}
	return nil
}

// admit opens a new object, which holds others. The caller has ia.mu.
func (ia *IA) admit(m member, k kind, holds ...*object) {
	o := m.base()
	o.ia, o.kind = ia, k
	o.open.Store(true)
	ia.members[m] = struct{}{}
	ia.created[k]++
	o.serial = ia.created[k]
	for _, held := range holds {
		held.users++
	}
}

// dismiss undoes admit. The caller has ia.mu.
func (ia *IA) dismiss(m member, holds ...*object) {
	o := m.base()
	o.open.Store(false)
	delete(ia.members, m)
	ia.freed[o.kind]++
	for _, held := range holds {
		held.users--
	}
}

// forget is dismiss, for a caller without the lock.
func (ia *IA) forget(m member, holds ...*object) {
	ia.mu.Lock()
	defer ia.mu.Unlock()
	ia.dismiss(m, holds...)
}

// room returns an error if there are limit objects of a kind. The caller has ia.mu.
func (ia *IA) room(k kind, limit int, resource Subtype) error {
	if ia.created[k]-ia.freed[k] >= uint64(limit) {
		return failure(ErrInsufficientResources, resource, "an adapter has at most %d objects of type %s; close some", limit, kindNames[k])
	}
	return nil
}
