/*
 * An MPI job of point-to-point and collective calls, which checks every result.
 * Each rank prints how many bytes it has sent to others point to point.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 16, LARGEST = 4 << 20, BLOCK = 70001, NUMBERS = 50000, GUARD = 0xee };

/* Libraries change protocol with the size: inline, eager, in segments, and by rendezvous. */
static const int sizes[] = {0, 1, 61, 4096, 16385, 100003, 300007, LARGEST};

static int rank, ranks;
static long long sent;
static uint8_t out[LARGEST], in[LARGEST + 1];

static void require(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "rank %d: %s failed\n", rank, what);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

/* No two messages of a job have the same bytes, and no stretch of one repeats. */
static uint8_t byte_of(int from, int to, int tag, uint32_t i)
{
	uint32_t mixed = (i + 1) * 2654435761u + ((tag * MAX_RANKS + from) * MAX_RANKS + to) * 0x85ebca6bu;
	return (mixed ^ mixed >> 15) * 0xc2b2ae35u >> 24;
}

static void fill(uint8_t *bytes, int size, int to, int tag)
{
	for (int i = 0; i < size; i++)
		bytes[i] = byte_of(rank, to, tag, i);
}

static int holds(const uint8_t *bytes, int size, int from, int to, int tag)
{
	for (int i = 0; i < size; i++)
		if (bytes[i] != byte_of(from, to, tag, i))
			return 0;
	return 1;
}

static int length_of(const MPI_Status *status)
{
	int length;
	MPI_Get_count(status, MPI_BYTE, &length);
	return length;
}

/* Every rank sends every size to every other. */
static void exchange(void)
{
	for (int tag = 0; tag < (int)(sizeof sizes / sizeof *sizes); tag++) {
		for (int step = 1; step < ranks; step++) {
			int size = sizes[tag], to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;
			MPI_Status status;

			fill(out, size, to, tag);
			memset(in, GUARD, size + 1);
			MPI_Sendrecv(out, size, MPI_BYTE, to, tag, in, sizeof in, MPI_BYTE, from, tag, MPI_COMM_WORLD, &status);
			require(length_of(&status) == size && holds(in, size, from, rank, tag) && in[size] == GUARD, "MPI_Sendrecv");
			sent += size;
		}
	}
}

/* Messages that nobody expects yet must wait, and keep their order. */
static void flood(void)
{
	enum { COUNT = 200, SIZE = 1000, FIRST_TAG = 100 };
	int to = (rank + 1) % ranks, from = (rank + ranks - 1) % ranks;
	MPI_Request requests[COUNT];

	for (int i = 0; i < COUNT; i++) {
		fill(out + i * SIZE, SIZE, to, FIRST_TAG + i);
		MPI_Isend(out + i * SIZE, SIZE, MPI_BYTE, to, FIRST_TAG + i, MPI_COMM_WORLD, &requests[i]);
		sent += SIZE;
	}
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < COUNT; i++) {
		MPI_Status status;

		MPI_Recv(in, SIZE, MPI_BYTE, from, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
		require(status.MPI_TAG == FIRST_TAG + i && holds(in, SIZE, from, rank, status.MPI_TAG), "MPI_Isend");
	}
	MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

/* Rank 0 takes a synchronous send from each of the others, whichever comes first. */
static void funnel(void)
{
	enum { TAG = 400 };
	unsigned heard = 1;

	if (rank != 0) {
		fill(out, BLOCK + rank, 0, TAG);
		MPI_Ssend(out, BLOCK + rank, MPI_BYTE, 0, TAG, MPI_COMM_WORLD);
		sent += BLOCK + rank;
		return;
	}
	for (int i = 1; i < ranks; i++) {
		MPI_Status status;

		MPI_Probe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &status);
		int from = status.MPI_SOURCE, size = length_of(&status);
		MPI_Recv(in, size, MPI_BYTE, from, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		require(size == BLOCK + from && holds(in, size, from, 0, TAG), "MPI_Ssend");
		heard |= 1u << from;
	}
	require(heard == (1u << ranks) - 1, "MPI_Probe");
}

static void spread(void)
{
	enum { BCAST = 500, ALLGATHER, ALLTOALL };

	for (int root = 0; root < ranks; root++) {
		fill(in, LARGEST / 4, root, BCAST);
		MPI_Bcast(in, LARGEST / 4, MPI_BYTE, root, MPI_COMM_WORLD);
		require(holds(in, LARGEST / 4, root, root, BCAST), "MPI_Bcast");
	}

	fill(out, BLOCK, 0, ALLGATHER);
	MPI_Allgather(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		require(holds(in + from * BLOCK, BLOCK, from, 0, ALLGATHER), "MPI_Allgather");

	for (int to = 0; to < ranks; to++)
		fill(out + to * BLOCK, BLOCK, to, ALLTOALL);
	MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		require(holds(in + from * BLOCK, BLOCK, from, rank, ALLTOALL), "MPI_Alltoall");
}

static void reduce(void)
{
	static int64_t own[NUMBERS], result[NUMBERS];

	for (int64_t i = 0; i < NUMBERS; i++)
		own[i] = (i + 1) << rank;
	MPI_Allreduce(own, result, NUMBERS, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (int64_t i = 0; i < NUMBERS; i++)
		require(result[i] == (i + 1) * ((1 << ranks) - 1), "MPI_Allreduce");

	MPI_Reduce(own, result, NUMBERS, MPI_INT64_T, MPI_MAX, 0, MPI_COMM_WORLD);
	for (int64_t i = 0; rank == 0 && i < NUMBERS; i++)
		require(result[i] == (i + 1) << (ranks - 1), "MPI_Reduce");
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv); /* by default, an error in any call ends the job */
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(ranks >= 2 && ranks <= MAX_RANKS, "starting from 2 to 16 ranks");
	exchange();
	flood();
	funnel();
	spread();
	reduce();
	MPI_Finalize();
	printf("rank %d of %d is correct, and sent %lld bytes\n", rank, ranks, sent);
	return 0;
}
