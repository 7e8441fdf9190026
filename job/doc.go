// Package job makes a process one of the ranks that a launcher has started, with a peer for
// each of the others and a barrier. It launches nothing itself.
//
// [Join] works under MPICH's mpiexec and Slurm's srun --mpi=pmi2, and wherever RANK, WORLD_SIZE,
// MASTER_ADDR and MASTER_PORT are set. With no launcher, the process is a job of one.
//
// A pair of ranks is connected when either first asks for the other. The job's own messages
// travel on streams, so every tag is the program's, and no receive can take one of them.
//
// Every rank ends with [Job.Finish] and [Job.Close]. One that closes without finishing, dies, falls
// silent or never starts fails the job, and the calls of all others then return a [*RankError].
// docs/jobs.md is the manual.
package job
