package transport

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// adapterVariable is the provider's own.
const adapterVariable = "DARTER_IBVERBS_ADAPTER"

// A Setting is a number that every adapter of the command is opened with. It is kept in the
// environment, where the command's child processes find it too. It is a plain value.
type Setting struct {
	// Variable is its name there.
	Variable string
	// Max is its greatest value.
	Max uint16
}

// The settings, each named after its field of [ibverbs.Options]. They must not be changed.
var (
	TrafficClass = Setting{"DARTER_IBVERBS_TRAFFIC_CLASS", 255}
	ServiceLevel = Setting{"DARTER_IBVERBS_SERVICE_LEVEL", 15}
	PartitionKey = Setting{"DARTER_IBVERBS_PARTITION_KEY", 0xffff}
)

// Set checks a value, and gives it to this process and its later children.
func (s Setting) Set(text string) error {
	if _, err := s.parse(text); err != nil {
		return err
	}
	return os.Setenv(s.Variable, text)
}

func (s Setting) parse(text string) (uint16, error) {
	base := 10 // also after a leading zero
	digits, hexadecimal := strings.CutPrefix(strings.ToLower(text), "0x")
	if hexadecimal {
		base = 16
	}
	n, err := strconv.ParseUint(digits, base, 16)
	if err != nil || n > uint64(s.Max) {
		return 0, fmt.Errorf("give a number from 0 to %d, or to %#[1]x", s.Max)
	}
	return uint16(n), nil
}

// valueOf returns nil for a setting that isn't made.
func valueOf[N uint8 | uint16](s Setting) (value *N, _ error) {
	if text := os.Getenv(s.Variable); text != "" {
		n, err := s.parse(text)
		if err != nil {
			return nil, fmt.Errorf("%w: %s is %q; %w", verbs.ErrInvalid, s.Variable, text, err)
		}
		value = new(N(n))
	}
	return value, nil
}

func adapterOptions(adapter string) (ibverbs.Options, error) {
	class, classErr := valueOf[uint8](TrafficClass)
	level, levelErr := valueOf[uint8](ServiceLevel)
	key, keyErr := valueOf[uint16](PartitionKey)
	options := ibverbs.Options{Adapter: adapter, TrafficClass: class, ServiceLevel: level}
	if key != nil {
		options.PartitionKey = *key
	}
	return options, errors.Join(classErr, levelErr, keyErr)
}

func openAdapter(adapter string, _ netip.Addr) (*verbs.Device, error) {
	options, err := adapterOptions(adapter)
	if err != nil {
		return nil, err
	}
	return ibverbs.Open(options)
}

func checkSettings() error {
	_, err := adapterOptions("")
	return err
}

// CheckDefault returns an error that wraps [verbs.ErrInvalid] if the environment names an adapter that
// isn't there. It opens nothing, so that an adapter's own faults aren't taken for the user's.
func CheckDefault() error {
	if name := os.Getenv(adapterVariable); name != "" {
		if names, err := ibverbs.Adapters(); err == nil && !slices.Contains(names, name) {
			return fmt.Errorf("%w: %s is %q, which is not one of %s", verbs.ErrInvalid, adapterVariable, name, strings.Join(names, ", "))
		}
	}
	return nil
}

// MakeDefault checks that an adapter works, and has this process and its later children take
// it wherever they name none.
func MakeDefault(adapter string) error {
	which := Device{Hardware, adapter}
	device, err := which.Open()
	if err != nil {
		return fmt.Errorf("%v is unusable: %w", which, err)
	}
	return errors.Join(device.Close(), os.Setenv(adapterVariable, adapter))
}
