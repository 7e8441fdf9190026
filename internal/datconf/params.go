package datconf

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Hardware is the transport whose devices are adapters.
const Hardware = "ibverbs"

var (
	transports = []string{"shm", "iwarp", "roce", Hardware}
	methods    = []string{"cma", "scm", "ucm"}
)

// Transports returns those that an entry can name, in a new slice.
func Transports() []string { return slices.Clone(transports) }

// Params is the ia_params of one of Darter's entries: "TRANSPORT [ADAPTER] [METHOD] [ADDRESS]".
type Params struct {
	// Transport is one of [Transports].
	Transport string
	// Adapter is for [Hardware] only. If it is empty, the provider chooses.
	Adapter string
	// Method is the way to connect: "cma", "scm" or "ucm".
	Method string
	// Addr is the one address of this host to use, if it is valid.
	Addr netip.Addr
}

// ParseParams reads ia_params. The words after the transport may come in any order. An error has a cause and a cure.
func ParseParams(text string) (Params, error) {
	words := strings.Fields(text)
	if len(words) == 0 || !slices.Contains(transports, words[0]) {
		return Params{}, mistake{
			fmt.Sprintf("ia_params is %s, which doesn't start with a transport", show(text)),
			"start it with one of " + strings.Join(transports, ", "),
		}
	}
	p := Params{Transport: words[0]}
	for _, word := range words[1:] {
		if err := p.add(word); err != nil {
			return Params{}, mistake{
				fmt.Sprintf("%s in ia_params %v", show(word), err),
				`write "TRANSPORT [ADAPTER] [cma|scm|ucm] [IP-ADDRESS]", as in "iwarp scm 127.0.0.1" or "ibverbs mlx5_0"`,
			}
		}
	}
	if p.Method == "" {
		p.Method = methods[0]
	}
	return p, nil
}

func (p *Params) add(word string) error {
	addr, err := netip.ParseAddr(word)
	addr = addr.Unmap()
	switch isMethod, isAddr := slices.Contains(methods, word), err == nil; {
	case isMethod && p.Method != "":
		return errors.New("is a second method")
	case isMethod:
		p.Method = word
	case isAddr && p.Addr.IsValid():
		return errors.New("is a second address")
	case isAddr && (addr.IsUnspecified() || addr.IsMulticast()):
		return errors.New("is no host's address")
	case isAddr:
		p.Addr = addr
	case p.Transport != Hardware || p.Adapter != "":
		return errors.New("is neither a method nor an IP address")
	default:
		p.Adapter = word
	}
	return nil
}
