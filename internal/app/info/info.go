// Package info finds out what each transport can do on this host.
package info

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/verbs"
)

// schemaVersion changes when a field of a Report is removed or changes meaning.
const schemaVersion = 1

// A Report describes this host's transports. It belongs to the caller.
type Report struct {
	// SchemaVersion is the version of the JSON form.
	SchemaVersion int `json:"schema_version"`
	// Devices has an entry for every transport, usable or not, or else one for each of its adapters.
	Devices []Device `json:"devices"`
}

// A Device describes one transport, or one adapter.
type Device struct {
	transport.Device
	// Usable reports whether it works here. If not, only Reason is set.
	Usable bool `json:"usable"`
	// Reason says why it is unusable.
	Reason string `json:"reason,omitzero"`
	// Wire is the protocol that it speaks.
	Wire string `json:"wire,omitzero"`
	// Capabilities is its optional features.
	Capabilities *verbs.Capabilities `json:"capabilities,omitzero"`
	// Limits is the largest values that it accepts.
	Limits *verbs.Limits `json:"limits,omitzero"`
	// Addresses is worth advertising to the peer, best first.
	Addresses []netip.Addr `json:"addresses,omitzero"`
	// Source is the one that a connection to the peer takes, if there is a peer and it is in reach.
	Source *Source `json:"source,omitzero"`
	// AddressError says why the addresses couldn't be listed.
	AddressError string `json:"address_error,omitzero"`
}

// A Source is this end's address for one peer. On RoCE, it is the GID.
type Source struct {
	// Address is an address of this host.
	Address netip.Addr `json:"address"`
	// Reason says why it is this one.
	Reason string `json:"reason"`
}

// Gather opens each device in turn. It sends nothing. The zero peer could be anywhere.
func Gather(peer netip.Addr) (Report, error) { return gather(transport.Names(), peer) }

func gather(names []string, peer netip.Addr) (Report, error) {
	report := Report{SchemaVersion: schemaVersion}
	var failures error
	for _, name := range names {
		devices, err := transport.Devices(name)
		if err != nil {
			report.Devices = append(report.Devices, Device{Device: transport.Device{Transport: name}, Reason: err.Error()})
		}
		for _, which := range devices {
			device, err := which.Open()
			if err != nil {
				report.Devices = append(report.Devices, Device{Device: which, Reason: err.Error()})
				continue
			}
			report.Devices = append(report.Devices, describe(which, device, peer))
			failures = errors.Join(failures, device.Close())
		}
	}
	return report, failures
}

func describe(which transport.Device, device *verbs.Device, peer netip.Addr) Device {
	d := Device{
		Device:       which,
		Wire:         device.Wire(),
		Usable:       true,
		Capabilities: new(device.Capabilities()),
		Limits:       new(device.Limits()),
	}
	addresses, err := device.Addresses(peer)
	if err != nil {
		d.AddressError = err.Error()
	}
	d.Addresses = append([]netip.Addr{}, addresses...) // none is [], not absent
	if peer.IsValid() && len(addresses) > 0 {
		d.Source = &Source{addresses[0], "the device is confined to it"}
		if routed, _ := hostaddr.Advertisable(peer); len(routed) > 0 && routed[0] == addresses[0] { // the device has met any error
			d.Source.Reason = fmt.Sprintf("the route to %v leaves from it", peer)
		}
	}
	return d
}
