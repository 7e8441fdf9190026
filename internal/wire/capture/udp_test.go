package capture

import (
	"os"
	"strings"
	"testing"
)

func readCapture(t testing.TB, name string) []byte {
	t.Helper()
	pcap, err := os.ReadFile("../testdata/" + name + ".pcap")
	if err != nil {
		t.Fatal(err)
	}
	return pcap
}

func TestDatagrams(t *testing.T) {
	for name, want := range map[string]struct {
		count, header int
		to            string
	}{
		"rxe-cm-reject":  {2, ipv4Size, "192.0.2.2:4791"},
		"rxe-rping-ipv6": {17, ipv6Size, "[2001:db8::2]:4791"},
	} {
		pcap := readCapture(t, name)
		all, err := Datagrams(pcap)
		if err != nil || len(all) != want.count {
			t.Fatalf("%s: %d datagrams, %v", name, len(all), err)
		}
		if d := all[0]; d.To.String() != want.to || len(d.IP) != want.header || len(d.Payload) != 280 {
			t.Errorf("%s starts with %+v", name, d)
		}
		pcap[fileHeaderSize+recordHeaderSize+ethernetSize+want.header+4]++ // the UDP length
		if _, err := Datagrams(pcap); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%s: a datagram that is too long gives %v", name, err)
		}
	}
	if all, err := Datagrams(readCapture(t, "siw-rping")); err != nil || len(all) != 0 {
		t.Errorf("TCP gives %d datagrams, %v", len(all), err)
	}
}

func FuzzDatagrams(f *testing.F) {
	f.Add(readCapture(f, "rxe-ud"))
	f.Add(readCapture(f, "rxe-rping-ipv6"))
	f.Fuzz(func(t *testing.T, file []byte) {
		all, _ := Datagrams(file)
		for _, d := range all {
			if len(d.IP) < ipv4Size || !d.From.IsValid() || !d.To.IsValid() {
				t.Fatalf("%+v", d)
			}
		}
	})
}
