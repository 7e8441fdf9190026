package job

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/launcher"
	"github.com/darter-rdma/darter/internal/logging"
)

// Options configures a rank. The zero value works. [Join] copies it.
type Options struct {
	// Node is what the job's node is opened with. Its Timeout is the time within which a rank that
	// has fallen silent is found. If it has no secret, from DARTER_SECRET_FILE either, mpiexec and
	// srun carry a random one from rank 0 to the others.
	Node darter.Options
	// JoinTimeout is how long Join waits for the other ranks, from 10 ms to 24 h. By default it is
	// DARTER_JOB_TIMEOUT, such as 90s, or else 5 minutes.
	JoinTimeout time.Duration
	// Network restricts the addresses that this rank gives to the others. With one on loopback, it
	// listens only there; with another, everywhere, whatever MASTER_ADDR is. By default it is
	// DARTER_JOB_NETWORK, such as 10.1.0.0/16, or else every network but loopback and the bridges
	// of containers.
	Network netip.Prefix
	// Insecure lets a job with a MASTER_ADDR or Network beyond loopback run with neither a secret nor
	// TLS that verifies clients. Whoever reaches its ports can then pose as a rank.
	Insecure bool
}

const (
	minJoinTimeout, maxJoinTimeout = 10 * time.Millisecond, 24 * time.Hour
	defaultJoinTimeout             = 5 * time.Minute
	// minPatience is the least time that a rank has to answer, since a whole job may call it at once.
	minPatience = 30 * time.Second
)

// settle checks the options, and fills in the defaults.
func (o *Options) settle(getenv func(string) string) (err error) {
	if text := strings.TrimSpace(getenv("DARTER_JOB_TIMEOUT")); o.JoinTimeout == 0 && text != "" {
		if o.JoinTimeout, err = time.ParseDuration(text); err != nil || o.JoinTimeout < minJoinTimeout || o.JoinTimeout > maxJoinTimeout {
			return fmt.Errorf("%w: DARTER_JOB_TIMEOUT is %.80q; set it to a time with its unit, from 10ms to 24h", darter.ErrInvalid, text)
		}
	}
	if o.JoinTimeout = cmp.Or(o.JoinTimeout, defaultJoinTimeout); o.JoinTimeout < minJoinTimeout || o.JoinTimeout > maxJoinTimeout {
		return fmt.Errorf("%w: JoinTimeout is %v, but must be from 10ms to 24h", darter.ErrInvalid, o.JoinTimeout)
	}
	if text := strings.TrimSpace(getenv("DARTER_JOB_NETWORK")); !o.Network.IsValid() && text != "" {
		if o.Network, err = netip.ParsePrefix(text); err != nil {
			return fmt.Errorf("%w: DARTER_JOB_NETWORK is %.80q; set it to one network, such as 10.1.0.0/16", darter.ErrInvalid, text)
		}
	}
	if o.Node.Logger == nil {
		if o.Node.Logger, err = logging.Default(); err != nil {
			return fmt.Errorf("%w: %w", darter.ErrInvalid, err)
		}
	}
	if path := getenv("DARTER_SECRET_FILE"); o.Node.Secret == nil && path != "" {
		if o.Node.Secret, err = darter.ReadSecret(path); err != nil {
			return fmt.Errorf("DARTER_SECRET_FILE: %w", err)
		}
	}
	return nil
}

// masterLoopback returns the loopback address that MASTER_ADDR stands for, or else zero.
// A name that merely resolves to loopback doesn't count: many hosts see their own name so.
func masterLoopback(env launcher.Environment) netip.Addr {
	if addr, _ := netip.ParseAddr(env.MasterHost); addr.IsLoopback() {
		return addr.Unmap()
	} else if addr.IsUnspecified() || strings.EqualFold(env.MasterHost, "localhost") {
		return loopback
	}
	return netip.Addr{}
}

// listenHost returns the loopback address that a job within one host keeps to, or else zero.
// MASTER_ADDR has the last say, since some launchers give localhost to rank 0 alone.
func (o *Options) listenHost(env launcher.Environment) netip.Addr {
	switch network := o.Network.Addr(); {
	case network.IsLoopback() && network.Is6():
		return cmp.Or(masterLoopback(env), netip.IPv6Loopback())
	case network.IsLoopback():
		return cmp.Or(masterLoopback(env), loopback)
	case network.IsValid() || o.Node.Secret != nil:
		return netip.Addr{}
	}
	return masterLoopback(env)
}

// checkExposure is for a job whose launcher can't carry a secret.
func (o *Options) checkExposure(env launcher.Environment) error {
	verifies := o.Node.TLS != nil && o.Node.TLS.ClientAuth == tls.RequireAndVerifyClientCert
	if o.Node.Secret != nil || verifies || o.Insecure || o.listenHost(env).IsValid() {
		return nil
	}
	setting := fmt.Sprintf("MASTER_ADDR %q", env.MasterHost)
	if masterLoopback(env).IsValid() {
		setting = fmt.Sprint("the job's network ", o.Network)
	}
	return fmt.Errorf("%w: %s is beyond loopback, where anyone could pose as a rank; make a secret with "+
		"(umask 077; head -c 32 /dev/urandom | base64 > FILE) and name it in every rank's DARTER_SECRET_FILE, "+
		"or "+cure.SetInsecure+" if you trust the network", darter.ErrInvalid, setting)
}

// patience bounds one exchange between two ranks.
func (o *Options) patience() time.Duration { return max(o.Node.Timeout, minPatience) }
