package dashboard

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"sync"
	"time"
)

// A job is slow work, of which one run at a time serves all readers. It keeps the last good result.
// It is safe for concurrent use.
type job[T any] struct {
	work func() (*T, error)
	runs *sync.WaitGroup

	mu       sync.Mutex
	running  bool
	ended    time.Time // the last run, good or not
	err      error
	result   *T
	obtained time.Time
	version  string
}

// A jobStatus tells the page whether to fetch a job's result.
type jobStatus struct {
	// Version changes only when the result does. It is empty until there is one.
	Version string `json:"version"`
	Running bool   `json:"running"`
	// Age is the result's, in seconds, so that the browser's clock doesn't matter.
	Age   float64 `json:"age"`
	Error line    `json:"error,omitzero"`
}

// start begins a run, unless one is under way or ended less than maxAge ago.
func (j *job[T]) start(maxAge time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.running && time.Since(j.ended) >= maxAge {
		j.running = true
		j.runs.Go(j.run)
	}
}

func (j *job[T]) startNow() { j.start(0) }

func (j *job[T]) run() {
	digest := sha256.New()
	result, err := j.work()
	if err == nil {
		err = json.NewEncoder(digest).Encode(result)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	j.running, j.ended, j.err = false, time.Now(), err
	if err == nil {
		j.result, j.obtained, j.version = result, j.ended, hex.EncodeToString(digest.Sum(nil)[:12])
	}
}

// latest returns the last good result, which nobody may change, or nil.
func (j *job[T]) latest() *T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.result
}

func (j *job[T]) status() jobStatus {
	j.mu.Lock()
	defer j.mu.Unlock()
	status := jobStatus{Version: j.version, Running: j.running}
	if j.result != nil {
		status.Age = time.Since(j.obtained).Seconds()
	}
	if j.err != nil {
		status.Error = line(j.err.Error())
	}
	return status
}
