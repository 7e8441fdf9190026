// Ring passes a sum once around the ranks of a job, each of which adds its own number.
//
//	go build && mpiexec.mpich -n 4 ./ring
package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/job"
)

const sumTag = 1

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	j, err := job.Join(ctx, job.Options{})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, j.Close()) }()
	// The job's context ends if any rank dies, and with it every call that waits.
	if sum, err := circle(j.Context(), j); err != nil {
		j.Abort(err) // which tells the others why, and is then the result of Finish
	} else if j.Rank() == 0 {
		fmt.Fprintf(out, "the ranks from 0 to %d add up to %d\n", j.Size()-1, sum)
	}
	return j.Finish(ctx)
}

func circle(ctx context.Context, j *job.Job) (uint64, error) {
	if j.Size() == 1 {
		return 0, nil
	}
	next, err := j.Peer(ctx, (j.Rank()+1)%j.Size())
	if err != nil {
		return 0, err
	}
	word := make([]byte, 8)
	if j.Rank() == 0 {
		if err := next.Send(ctx, sumTag, word); err != nil {
			return 0, err
		}
	}
	// Nobody has to ask for the rank before it: a receive from any gets its message.
	if _, err := j.Node().Recv(ctx, darter.Match{Tag: sumTag}, word); err != nil {
		return 0, err
	}
	sum := binary.LittleEndian.Uint64(word) + uint64(j.Rank())
	if j.Rank() == 0 {
		return sum, nil
	}
	return sum, next.Send(ctx, sumTag, binary.LittleEndian.AppendUint64(nil, sum))
}
