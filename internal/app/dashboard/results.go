package dashboard

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/diag"
)

// results has what the last check and the last probes found. It is safe for concurrent use.
type results struct {
	overview atomic.Pointer[document[overview]]
	matrix   atomic.Pointer[document[matrix]]

	mu              sync.Mutex // orders the overviews
	snapshot        *diag.Snapshot
	checked, probed []diag.Finding
}

func (r *results) setSnapshot(snapshot *diag.Snapshot) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.snapshot, r.checked = snapshot, diag.Check(snapshot)
	return r.publishOverview()
}

func (r *results) setMatrix(result *diag.Matrix) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := publish(&r.matrix, newMatrix(result)); err != nil {
		return err
	}
	// Of the agents, the check has later news.
	r.probed = slices.DeleteFunc(result.Findings, func(f diag.Finding) bool { return strings.HasPrefix(f.ID, "agent-") })
	return r.publishOverview()
}

func (r *results) publishOverview() error {
	if r.snapshot == nil {
		return nil
	}
	findings := slices.Concat(r.checked, r.probed)
	slices.SortStableFunc(findings, func(a, b diag.Finding) int { return gravity[b.Severity] - gravity[a.Severity] })
	return publish(&r.overview, newOverview(r.snapshot, findings))
}

// A document is a value that is encoded once for all readers. It is read-only.
type document[T any] struct {
	value   *T
	encoded []byte
	digest  string
}

func publish[T any](latest *atomic.Pointer[document[T]], value *T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(encoded)
	latest.Store(&document[T]{value, encoded, hex.EncodeToString(digest[:12])})
	return nil
}

// version changes only with the content, so that a page redraws nothing needlessly. A nil document's is empty.
func (d *document[T]) version() string {
	if d == nil {
		return ""
	}
	return d.digest
}
