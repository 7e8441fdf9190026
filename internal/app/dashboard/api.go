package dashboard

import (
	"encoding/json"
	"net/http"
	"strconv"
	"sync/atomic"
)

// A status is what the page asks for at each interval.
type status struct {
	// Interval is in seconds.
	Interval float64   `json:"interval"`
	Check    jobStatus `json:"check"`
	Probe    jobStatus `json:"probe"`
	// Overview and Matrix are the versions of those documents.
	Overview     string  `json:"overview"`
	Matrix       string  `json:"matrix"`
	Traffic      traffic `json:"traffic"`
	TrafficError line    `json:"trafficError,omitzero"`
}

func (d *dashboard) serveStatus(w http.ResponseWriter, r *http.Request) {
	d.wake()
	chosen, err := strconv.Atoi(r.URL.Query().Get("host"))
	if err != nil {
		chosen = noHost
	}
	s := status{Interval: d.options.Interval.Seconds(), Check: d.check.status(), Probe: d.probe.status()}
	s.Overview, s.Matrix = d.results.overview.Load().version(), d.results.matrix.Load().version()
	if s.Traffic, err = d.rates.traffic(chosen); err != nil {
		s.TrafficError = line(err.Error())
	}
	reply(w, s)
}

func (d *dashboard) serveDetail(w http.ResponseWriter, r *http.Request) {
	latest := d.results.overview.Load()
	host, err := strconv.Atoi(r.PathValue("host"))
	if latest == nil || err != nil || host < 0 || host >= len(latest.value.Hosts) {
		http.Error(w, "The last check has no such host.", http.StatusNotFound)
		return
	}
	reply(w, latest.value.detail(host))
}

func (d *dashboard) starter(j *job) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		d.unlessEnded(func() { j.start(0) })
		w.WriteHeader(http.StatusAccepted)
	}
}

func serveLatest[T any](latest *atomic.Pointer[document[T]]) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if d := latest.Load(); d != nil {
			send(w, "application/json", d.encoded)
		} else {
			http.Error(w, "There is no result yet.", http.StatusNotFound)
		}
	}
}

func reply[T status | detail](w http.ResponseWriter, value T) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	send(w, "application/json", body)
}

func send(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body) // if the browser has gone, nobody is left to tell
}
