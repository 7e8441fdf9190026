package job

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/launcher"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// Join makes this process a rank of the job that its environment describes, and returns once
// all ranks have joined. The caller must close the job, after [Job.Finish] if all has gone well.
// Under mpiexec and srun, a process can join only once.
//
// If a rank dies meanwhile, or hasn't come within [Options.JoinTimeout] or nine tenths of the
// time that ctx has left, the error is a [*RankError]. A bad variable or option is a
// [darter.ErrInvalid], at once. If ctx ends, the job fails; after Join it has no effect.
func Join(ctx context.Context, options Options) (*Job, error) { return join(ctx, options, os.Getenv) }

func join(ctx context.Context, options Options, getenv func(string) string) (*Job, error) {
	env, err := launcher.Read(getenv)
	if err == nil {
		err = options.settle(getenv)
	}
	if err != nil {
		return nil, fmt.Errorf("join a job: %w", err)
	}
	wait := options.JoinTimeout
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/10*9) // the rest is for learning who is missing
	}
	j := &Job{options: options, rank: env.Rank, size: env.Size, host: options.listenHost(env)}
	j.lifetime, j.end = context.WithCancelCause(context.Background())
	j.tree, j.pairs = newTree(j), newPairs(j)
	if err := j.form(ctx, env, time.Now().Add(wait)); err != nil {
		failure, ok := errors.AsType[*RankError](err)
		if !ok {
			failure = &RankError{j.rank, fmt.Errorf("it has given up joining: %w", err)}
		}
		j.tree.fail(failure)
		return nil, errors.Join(fmt.Errorf("join a job: %w", err), j.release())
	}
	return j, nil
}

// form has every rank enrol with rank 0. Launchers differ only in how they say where that is.
func (j *Job) form(ctx context.Context, env launcher.Environment, deadline time.Time) error {
	ctx, cancel := j.within(ctx)
	defer cancel()
	var leader destination
	var err error
	switch {
	case env.PMI != launcher.Endpoint{}:
		leader, err = j.meetByPMI(ctx, env.PMI, deadline)
		deadline = time.Now().Add(j.enrolmentTime(time.Until(deadline)))
	case j.size > 1:
		leader, err = j.meetAtMaster(env)
	default:
		err = j.openNode()
	}
	switch {
	case err != nil || j.size == 1:
		return err
	case j.rank == 0:
		return j.lead(ctx, deadline)
	}
	return j.follow(ctx, leader, deadline)
}

// enrolmentTime is how long ranks have to enrol after the launcher's barrier. All have started by
// then, so one that stays away has died. A barrier that ends at the last moment still counts.
func (j *Job) enrolmentTime(left time.Duration) time.Duration {
	const least, perRank = 2 * time.Second, 20 * spacing
	return min(max(left, least), j.options.patience()+perRank*time.Duration(j.size))
}

// openNode is the one place that makes the node.
func (j *Job) openNode() (err error) {
	j.node, err = darter.Open(j.options.Node)
	return err
}

func (j *Job) meetAtMaster(env launcher.Environment) (destination, error) {
	if err := j.options.checkExposure(env); err != nil {
		return destination{}, err
	}
	host := env.MasterHost
	if local := cmp.Or(j.host, masterLoopback(env)); local.IsValid() {
		host = local.String()
	}
	leader := destination{addresses: []string{net.JoinHostPort(host, strconv.Itoa(int(env.MasterPort)))}}
	if j.rank != 0 {
		return leader, j.listen(0)
	}
	if err := j.listen(env.MasterPort); errors.Is(err, darter.ErrInUse) || errors.Is(err, os.ErrPermission) {
		return leader, fmt.Errorf("%w; give every rank a MASTER_PORT that nothing else uses, from 1024 up", err)
	} else if err != nil {
		return leader, err
	}
	named, _ := netip.ParseAddr(host) // a name says nothing certain about the way here
	return leader, j.advertise(named)
}

func (j *Job) meetByPMI(ctx context.Context, endpoint launcher.Endpoint, deadline time.Time) (destination, error) {
	client, err := launcher.Connect(ctx, endpoint)
	if err != nil {
		return destination{}, err
	}
	var written []byte
	if j.rank, j.size = client.Rank, client.Size; j.rank == 0 {
		if written, err = j.invite(); err != nil {
			return destination{}, err
		}
	}
	written, err = client.Broadcast(ctx, written, deadline)
	if absent, ok := errors.AsType[*launcher.AbsentError](err); ok {
		return destination{}, &RankError{absent.Rank, errAbsent(0)}
	}
	if err != nil || j.rank == 0 {
		return destination{}, err
	}
	invitation, err := roster.ParseInvitation(written)
	if err != nil {
		return destination{}, &RankError{0, err}
	}
	if j.id = invitation.Job; j.options.Node.Secret == nil && len(invitation.Secret) > 0 {
		j.options.Node.Secret = invitation.Secret
	}
	if err := j.listen(0); err != nil {
		return destination{}, err
	}
	return j.locate(0, invitation.Card), nil
}

// invite readies rank 0, and returns what the launcher is to tell the others. A secret of the
// user's stays out of that.
func (j *Job) invite() ([]byte, error) {
	var secret []byte
	if j.options.Node.Secret == nil {
		secret = make([]byte, 32)
		_, _ = cryptorand.Read(secret) // it never fails
		j.options.Node.Secret = secret
	}
	if j.size == 1 {
		return roster.Invitation{}.Append(nil), j.openNode()
	}
	if err := j.listen(0); err != nil {
		return nil, err
	}
	err := j.advertise(netip.Addr{})
	return roster.Invitation{Job: j.id, Secret: secret, Card: j.card}.Append(nil), err
}

// listen opens the node, and its two ports.
func (j *Job) listen(controlPort uint16) (err error) {
	if j.rank == 0 {
		j.id = rand.Uint64() | 1 // zero stands for an unknown job
	}
	if err := j.openNode(); err != nil {
		return err
	}
	var host string
	if j.host.IsValid() {
		host = j.host.String()
	}
	if j.control, err = j.node.ListenStream(controlScheme + net.JoinHostPort(host, strconv.Itoa(int(controlPort)))); err != nil {
		return err
	}
	if j.data, err = j.node.Listen(net.JoinHostPort(host, "0")); err != nil {
		return err
	}
	j.card.ControlPort, j.card.DataPort = hostaddr.AddrPort(j.control.Addr()).Port(), j.data.Addr().Port()
	if j.card.Network, err = networkID(); err != nil {
		return err
	}
	j.badge, err = newBadge(j.node)
	return err
}

func errAbsent(others int) error {
	more := ""
	if others > 0 {
		more = fmt.Sprintf(", like %d more", others)
	}
	return fmt.Errorf("%w: it hasn't joined%s; check that it was started, or raise DARTER_JOB_TIMEOUT", darter.ErrTimeout, more)
}
