package dashboard

import (
	"sync"
	"time"
)

// A job is slow work, of which one run at a time serves all readers. It is safe for concurrent use.
type job struct {
	work func() error
	runs *sync.WaitGroup

	mu        sync.Mutex
	running   bool
	ended     time.Time
	succeeded time.Time
	err       error
}

type jobStatus struct {
	Running bool `json:"running"`
	// Age is the seconds since the last success, if any, so that the browser's clock doesn't matter.
	Age *float64 `json:"age"`
	// Error is the last run's.
	Error line `json:"error,omitzero"`
}

// start begins a run, unless one is under way or ended less than maxAge ago.
func (j *job) start(maxAge time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.running && time.Since(j.ended) >= maxAge {
		j.running = true
		j.runs.Go(j.run)
	}
}

func (j *job) run() {
	err := j.work()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.running, j.ended, j.err = false, time.Now(), err
	if err == nil {
		j.succeeded = j.ended
	}
}

func (j *job) status() jobStatus {
	j.mu.Lock()
	defer j.mu.Unlock()
	status := jobStatus{Running: j.running}
	if !j.succeeded.IsZero() {
		status.Age = new(time.Since(j.succeeded).Seconds())
	}
	if j.err != nil {
		status.Error = line(j.err.Error())
	}
	return status
}
