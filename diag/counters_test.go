package diag_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
)

func TestRates(t *testing.T) {
	type port = diag.PortSample
	one := func(name string, value uint64) diag.Counters { return diag.Counters{name: &value} }
	sent := func(words uint64) port { return port{Counters: one("port_xmit_data", words)} }
	symbols := func(n uint64) port {
		return port{Counters: one("symbol_error", n), VendorCounters: one("packet_seq_err", n/100)}
	}
	rxe := func(n uint64) port {
		return port{VendorCounters: one("sent_pkts", n), InterfaceCounters: one("tx_bytes", 1000*n)}
	}
	irdma := func(n uint64) port {
		return port{VendorCounters: diag.Counters{"ip4OutOctets": &n, "ip6OutOctets": &n}}
	}
	for name, c := range map[string]struct {
		before, after port
		seconds       int64
		want          string // bytes and packets sent, and errors
	}{
		"words":                {sent(100), sent(600), 2, "1000 - -"},
		"idle":                 {sent(100), sent(100), 2, "0 - -"},
		"beyond float64":       {sent(1 << 63), sent(1<<63 + 1), 1, "4 - -"},
		"across 32 bits":       {sent(math.MaxUint32 - 1), sent(math.MaxUint32 + 1), 1, "8 - -"},
		"reset":                {sent(600), sent(100), 2, "- - -"},
		"stuck at 32 bits":     {sent(600), sent(math.MaxUint32), 2, "- - -"},
		"stuck at 64 bits":     {sent(math.MaxUint64), sent(math.MaxUint64), 2, "- - -"},
		"unreadable":           {port{Counters: diag.Counters{"port_xmit_data": nil}}, sent(100), 2, "- - -"},
		"no time between":      {sent(100), sent(600), 0, "- - -"},
		"a clock set back":     {sent(100), sent(600), -2, "- - -"},
		"a new adapter":        {port{Adapter: "old", Counters: sent(100).Counters}, sent(600), 2, "- - -"},
		"errors":               {symbols(0), symbols(200), 2, "- - 101"},
		"one error count full": {symbols(65400), symbols(65535), 1, "- - 1"},
		"rxe":                  {rxe(1), rxe(11), 2, "5000 5 -"},
		"irdma":                {irdma(10), irdma(30), 2, "20 - -"},
	} {
		start := time.Unix(1e9, 0)
		rate := diag.Rates(&diag.Sample{Time: start, Ports: []port{c.before}}, &diag.Sample{Time: time.Unix(start.Unix()+c.seconds, 0), Ports: []port{c.after}})[0]
		show := func(figure *float64) string {
			if figure == nil {
				return "-"
			}
			return fmt.Sprint(*figure)
		}
		if got := show(rate.BytesSent) + " " + show(rate.PacketsSent) + " " + show(rate.Errors); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if rates := diag.Rates(nil, &diag.Sample{Ports: []port{sent(1)}}); len(rates) != 1 || rates[0].BytesSent != nil || diag.Rates(nil, nil) != nil {
		t.Errorf("without an earlier sample: %+v", rates)
	}
}
