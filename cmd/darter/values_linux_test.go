package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/logging"
)

// FuzzValues gives a text to every flag, and to the variables that hold lists or numbers. It runs no command.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{"", "2,4-6", "0-65535", "0X0f", "10.7.0.1/24, fd07::1/64", "239.192.0.7", "refs,", "64KiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsRune(text, 0) {
			return // neither an argument nor a variable can hold it
		}
		settings := []transport.Setting{transport.TrafficClass, transport.ServiceLevel, transport.PartitionKey}
		for _, setting := range settings {
			t.Setenv(setting.Variable, "") // which their flags set
		}
		for _, command := range everyCommand(newRootCommand()) {
			command.Flags().VisitAll(func(flag *pflag.Flag) { _ = flag.Value.Set(text) }) // most refuse it
		}
		for _, setting := range settings {
			if value := os.Getenv(setting.Variable); value != "" {
				decimal, _ := strconv.ParseUint(value, 10, 64)
				if _, err := strconv.ParseUint(strings.TrimLeft(value, "0xX")+"0", 16, 64); err != nil || decimal > uint64(setting.Max) {
					t.Errorf("%s is %q", setting.Variable, value)
				}
			}
		}

		var link ipoibFlags
		if err := link.addCores(text); len(link.Cores) > ipoib.MaxQueues || err == nil && len(link.Cores) == 0 {
			t.Errorf("it names %d CPUs, with the error %v", len(link.Cores), err)
		}
		if link.addAddresses(text) == nil && len(link.Addresses) != strings.Count(text, ",")+1 {
			t.Errorf("the addresses are %v", link.Addresses)
		}
		t.Setenv("DARTER_DEBUG", text)
		if on, err := logging.TraceRefs(); err == nil && on != strings.Contains(text, "refs") {
			t.Errorf("tracing is %v", on)
		}
	})
}
