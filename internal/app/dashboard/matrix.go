package dashboard

import "github.com/darter-rdma/darter/diag"

// A matrix is the probes' result, as the page shows it.
type matrix struct {
	Hosts  []line  `json:"hosts"`
	Probes []probe `json:"probes,omitzero"`
}

// A probe has the units of [diag.Probe].
type probe struct {
	From      int     `json:"from"`
	To        int     `json:"to"`
	Transport line    `json:"transport,omitzero"`
	Latency   float64 `json:"latency,omitzero"`
	Bandwidth float64 `json:"bandwidth,omitzero"`
	Failure   line    `json:"failure,omitzero"`
}

func newMatrix(result *diag.Matrix) *matrix {
	m := new(matrix)
	for _, name := range result.Hosts {
		m.Hosts = append(m.Hosts, line(name))
	}
	for _, p := range result.Probes {
		shown := probe{From: p.From, To: p.To, Transport: line(p.Transport), Latency: p.Latency, Bandwidth: p.Bandwidth}
		if p.FailedAt != "" {
			shown.Failure = linef("failed at %q: %s", p.FailedAt, p.Reason)
		}
		m.Probes = append(m.Probes, shown)
	}
	return m
}
