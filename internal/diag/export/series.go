package export

import (
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/counter"
	"github.com/darter-rdma/darter/internal/printable"
)

// A series emits metrics with some labels. What is unknown has no metric, rather than one of zero.
type series struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

// with adds labels. Text from a device goes only into their values, and never into a name.
func (s series) with(labels prometheus.Labels) series {
	for name, value := range labels {
		labels[name] = printable.Line(strings.ToValidUTF8(value, "\uFFFD"))
	}
	maps.Copy(labels, s.labels)
	return series{s.to, labels}
}

func (s series) emit(kind prometheus.ValueType, name, help string, value float64) {
	s.to <- prometheus.MustNewConstMetric(prometheus.NewDesc("darter_"+name, help, nil, s.labels), kind, value)
}

func (s series) gauge(name, help string, value float64) {
	s.emit(prometheus.GaugeValue, name, help, value)
}

func (s series) gaugeIfKnown(name, help string, value float64) {
	if value != 0 {
		s.gauge(name, help, value)
	}
}

func (s series) inventory(inventory *diag.Inventory) {
	s.with(prometheus.Labels{"hostname": inventory.Hostname, "kernel": inventory.Kernel, "version": inventory.DarterVersion}).
		gauge("host_info", "The host's name, its kernel, and the version of its agent.", 1)
	if limit := inventory.LockedMemory; limit != nil {
		bytes := float64(*limit)
		if bytes < 0 {
			bytes = math.Inf(1)
		}
		s.gauge("locked_memory_limit_bytes", "How much memory the agent may lock.", bytes)
	}
	for _, transport := range inventory.Transports {
		s.with(prometheus.Labels{"transport": transport.Name, "adapter": transport.Adapter}).
			gauge("transport_usable", "Whether one of Darter's own devices opens.", oneIf(transport.Usable))
	}
	for _, adapter := range inventory.Adapters {
		s.with(prometheus.Labels{"adapter": adapter.Name}).adapter(&adapter)
	}
	s.findings(diag.Check(&diag.Snapshot{Hosts: []diag.Host{{Name: inventory.Hostname, Inventory: inventory}}}))
}

func (s series) findings(findings []diag.Finding) {
	type fault struct {
		id       string
		severity diag.Severity
		adapter  string
		port     int
	}
	faults := map[fault]bool{} // one ID can have several causes in a place
	for _, finding := range findings {
		for _, place := range finding.Places {
			faults[fault{finding.ID, finding.Severity, place.Adapter, place.Port}] = true
		}
	}
	for f := range faults {
		labels := prometheus.Labels{"id": f.id, "severity": string(f.severity), "adapter": f.adapter, "port": ""}
		if f.port != 0 {
			labels["port"] = strconv.Itoa(f.port)
		}
		s.with(labels).gauge("finding", "A fault that darter doctor finds on the host.", 1)
	}
	s.gauge("findings", "How many series darter_finding has.", float64(len(faults)))
}

func (s series) adapter(adapter *diag.Adapter) {
	s.with(prometheus.Labels{
		"guid": adapter.GUID.String(), "board": adapter.Board, "firmware": adapter.Firmware,
		"driver": adapter.Driver, "driver_version": adapter.DriverVersion,
	}).gauge("adapter_info", "An adapter's GUID, board, firmware and driver.", 1)
	if pcie := adapter.PCIe; pcie != nil {
		s.gaugeIfKnown("adapter_pcie_lanes", "Lanes of its PCIe link.", float64(pcie.Width))
		s.gaugeIfKnown("adapter_pcie_max_lanes", "Lanes that it could use.", float64(pcie.MaxWidth))
		s.gaugeIfKnown("adapter_pcie_transfers_per_second", "Speed of each lane.", pcie.Speed*1e9)
		s.gaugeIfKnown("adapter_pcie_max_transfers_per_second", "Speed that each lane could have.", pcie.MaxSpeed*1e9)
	}
	for _, port := range adapter.Ports {
		s.with(prometheus.Labels{"port": strconv.Itoa(port.Number)}).port(&port)
	}
}

func (s series) port(port *diag.Port) {
	s.with(prometheus.Labels{
		"link_layer": port.LinkLayer, "state": port.State, "physical_state": port.PhysicalState,
		"speed": port.Speed, "interface": port.Interface,
	}).gauge("port_info", "A port's link layer, states, speed and network interface.", 1)
	if port.State != "" {
		s.gauge("port_active", "Whether the port can carry traffic.", oneIf(port.State == "active"))
	}
	s.gaugeIfKnown("port_rate_bytes_per_second", "Nominal rate of its link, over all lanes.", port.Rate*1e9/8)
	s.gaugeIfKnown("port_lanes", "Lanes of its link.", float64(port.Width))
	s.gaugeIfKnown("port_mtu_bytes", "MTU of its network interface.", float64(port.MTU))
	s.counters(counter.Port{Standard: port.Counters, Vendor: port.VendorCounters, Interface: port.InterfaceCounters})
}

func (s series) counters(port counter.Port) {
	traffic := func(measure counter.Traffic, name, help string) {
		if total, known := port.Total(measure); known {
			s.emit(prometheus.CounterValue, name, help, total)
		}
	}
	traffic(counter.BytesSent, "port_sent_bytes_total", "Bytes sent, over all lanes.")
	traffic(counter.BytesReceived, "port_received_bytes_total", "Bytes received, over all lanes.")
	traffic(counter.PacketsSent, "port_sent_packets_total", "Packets sent.")
	traffic(counter.PacketsReceived, "port_received_packets_total", "Packets received.")
	for _, count := range port.Errors() {
		s.with(prometheus.Labels{"counter": count.Name}).
			emit(prometheus.CounterValue, "port_errors_total", "Counters of errors, by Linux's names.", float64(count.Value))
	}
	// Some of a vendor's are no counters at all, but settings or levels.
	for source, counters := range map[string]diag.Counters{"standard": port.Standard, "vendor": port.Vendor} {
		for name, value := range counters {
			if value != nil {
				s.with(prometheus.Labels{"source": source, "counter": name}).
					emit(prometheus.UntypedValue, "port_raw", "All of its counters, by Linux's names and in the device's units.", float64(*value))
			}
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
