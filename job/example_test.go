package job_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/job"
)

// Every rank reports to rank 0, which never asks for a peer. With no launcher, it is alone.
func Example() {
	j, err := job.Join(context.Background(), job.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := gather(j.Context(), j); err != nil {
		j.Abort(err)
	}
	if err := cmp.Or(j.Finish(context.Background()), j.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: rank 0 has heard from 0 others
}

// A rank that can't go on tells all others why.
func ExampleJob_Abort() {
	j, err := job.Join(context.Background(), job.Options{})
	if err != nil {
		log.Fatal(err)
	}
	j.Abort(errors.New("the disk is full"))

	// On every rank, the node's calls end with the job's context, and Close has the reason.
	_, err = j.Node().Recv(j.Context(), darter.Match{}, nil)
	fmt.Println(err)
	if failure, ok := errors.AsType[*job.RankError](j.Close()); ok {
		fmt.Println("rank", failure.Rank, "says:", failure.Err)
	}
	// Output:
	// context canceled
	// rank 0 says: the disk is full
}

func gather(ctx context.Context, j *job.Job) error {
	const tag = 7
	if j.Rank() != 0 {
		peer, err := j.Peer(ctx, 0)
		if err != nil {
			return err
		}
		return peer.Send(ctx, tag, []byte("ready"))
	}
	buf := make([]byte, 64)
	for range j.Size() - 1 {
		msg, err := j.Node().Recv(ctx, darter.Match{Tag: tag}, buf)
		if err != nil {
			return err
		}
		rank, _ := j.RankOf(msg.Peer)
		fmt.Printf("rank %d is %q\n", rank, buf[:msg.Len])
	}
	fmt.Println("rank 0 has heard from", j.Size()-1, "others")
	return nil
}
