package transport

import (
	"context"
	"errors"

	"github.com/darter-rdma/darter/job"
)

// A Job is a rank whose node has an adapter if the host has one that works. It is safe for
// concurrent use.
type Job struct {
	*job.Job
	equipment Node
}

// JoinJob is [job.Join], with transports as for [OpenNode]. The caller must close the job.
func JoinJob(ctx context.Context, insist Device, options job.Options) (*Job, error) {
	j := new(Job)
	err := j.equipment.equip(insist, &options.Node)
	if err != nil {
		return nil, err
	}
	if node := &options.Node; node.Sharing != nil && node.Transport != Shared {
		sharing := *node.Sharing
		sharing.Transport, node.Transport, node.Sharing = node.Transport, "", &sharing
	}
	if j.Job, err = job.Join(ctx, options); err != nil {
		return nil, errors.Join(err, j.equipment.closeAdapter())
	}
	return j, nil
}

// Close closes the job, which aborts it unless it has finished, and then its adapter.
func (j *Job) Close() error { return errors.Join(j.Job.Close(), j.equipment.closeAdapter()) }
