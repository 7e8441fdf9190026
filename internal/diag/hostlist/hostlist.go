// Package hostlist reads lists of hosts, and the host files of MPI. Its functions are safe for concurrent use.
package hostlist

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// MaxHosts is the most that a list can have.
const MaxHosts = 1 << 16

var errTooMany = fmt.Errorf("there are over %d hosts; check the ranges", MaxHosts)

// Parse returns the hosts of a list in a new slice, each once, in the order in which they first appear.
func Parse(list string) ([]string, error) {
	var hosts set
	for _, item := range split(list) {
		add := hosts.addPattern
		if path, isFile := strings.CutPrefix(item, "@"); isFile {
			item, add = path, hosts.addFile
		}
		if err := add(item); err != nil {
			return nil, err
		}
	}
	if len(hosts.names) == 0 {
		return nil, errors.New("the list has no hosts; write names with commas, ranges such as node[01-64], or @FILE")
	}
	return hosts.names, nil
}

// split cuts a list at commas and white space outside brackets. A file's name may have spaces.
func split(list string) (items []string) {
	start, inBrackets := 0, false
	for i, r := range list + "," {
		switch {
		case r == '[' || r == ']':
			inBrackets = r == '['
		case i == len(list), !inBrackets && (r == ',' || unicode.IsSpace(r) && list[start] != '@'):
			if item := strings.TrimSpace(list[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + len(string(r))
		}
	}
	return items
}

// A set has hosts in order, without two that spell one address.
type set struct {
	names     []string
	addresses map[string]bool
	expanded  int // names made, repeats included
}

func (s *set) addPattern(pattern string) error {
	names, err := expand(pattern)
	if err != nil {
		return fmt.Errorf("%.80q: %w", pattern, err)
	}
	if s.expanded += len(names); s.expanded > maxMentions {
		return fmt.Errorf("hosts are named over %d times; drop the repeats", maxMentions)
	}
	for _, name := range names {
		address, err := Address(name)
		switch {
		case err != nil:
			return err
		case s.addresses[address]:
			continue
		case len(s.names) == MaxHosts:
			return errTooMany
		case s.addresses == nil:
			s.addresses = map[string]bool{}
		}
		s.names, s.addresses[address] = append(s.names, name), true
	}
	return nil
}

const maxName = 253 // as in the DNS

// The last label isn't a number, so that a mistyped IP address or a stray count isn't looked up.
var hostName = regexp.MustCompile(`^(\w[\w-]*\.)*(\d+[A-Za-z_-]|[A-Za-z_])[\w-]*\.?$`)

// Address returns the "host:port" of a host's agent, in one spelling.
func Address(name string) (string, error) {
	host, port := name, uint64(agentapi.Port)
	if before, after, err := net.SplitHostPort(name); err == nil {
		host = before
		if port, err = strconv.ParseUint(after, 10, 16); err != nil || port == 0 {
			return "", fmt.Errorf("%.80q: write a host, or host:port with a port from 1 to 65535", name)
		}
	} else if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		host = name[1 : len(name)-1]
	}
	if ip, err := netip.ParseAddr(host); err == nil && (ip.Zone() == "" || hostName.MatchString("z"+ip.Zone()+"z")) {
		return netip.AddrPortFrom(ip, uint16(port)).String(), nil
	}
	if len(host) > maxName || !hostName.MatchString(host) {
		return "", fmt.Errorf("%.80q is neither a host's name nor an IP address", name)
	}
	return strings.ToLower(host) + ":" + strconv.FormatUint(port, 10), nil
}
