/*
 * Collective operations that a switch or an adapter carries out. Include dat_ib_extensions.h.
 * Darter's provider answers each with DAT_NOT_IMPLEMENTED; other providers may have them.
 */
#ifndef DAT_IB_COLLECTIVES_H
#define DAT_IB_COLLECTIVES_H

/* Names among the provider's specific attributes. */
#define DAT_IB_COLL_SET_CLOCK "DAT_COLL_SET_CLOCK"
#define DAT_IB_COLL_READ_CLOCK "DAT_COLL_READ_CLOCK"
#define DAT_IB_COLL_BROADCAST "DAT_COLL_BROADCAST"
#define DAT_IB_COLL_BARRIER "DAT_COLL_BARRIER"
#define DAT_IB_COLL_SCATTER "DAT_COLL_SCATTER"
#define DAT_IB_COLL_SCATTERV "DAT_COLL_SCATTERV"
#define DAT_IB_COLL_GATHER "DAT_COLL_GATHER"
#define DAT_IB_COLL_GATHERV "DAT_COLL_GATHERV"
#define DAT_IB_COLL_ALLGATHER "DAT_COLL_ALLGATHER"
#define DAT_IB_COLL_ALLGATHERV "DAT_COLL_ALLGATHERV"
#define DAT_IB_COLL_ALLTOALL "DAT_COLL_ALLTOALL"
#define DAT_IB_COLL_ALLTOALLV "DAT_COLL_ALLTOALLV"
#define DAT_IB_COLL_REDUCE "DAT_COLL_REDUCE"
#define DAT_IB_COLL_ALLREDUCE "DAT_COLL_ALLREDUCE"
#define DAT_IB_COLL_REDUCE_SCATTER "DAT_COLL_REDUCE_SCATTER"
#define DAT_IB_COLL_SCAN "DAT_COLL_SCAN"

typedef DAT_HANDLE DAT_IB_COLLECTIVE_HANDLE;
typedef void *DAT_IB_COLLECTIVE_MEMBER;
typedef unsigned int DAT_IB_COLLECTIVE_RANK;
typedef unsigned int DAT_IB_COLLECTIVE_ID;

typedef struct dat_ib_collective_group {
	int local_size;
	int local_rank;
	int *local_ranks;
	int external_size;
	int external_rank;
	int *external_ranks;
	int *intranode_table;
	int *internode_table;
	int is_comm_world;
} DAT_IB_COLLECTIVE_GROUP;

typedef enum dat_ib_collective_data_type {
	DAT_IB_COLLECTIVE_TYPE_INT8,
	DAT_IB_COLLECTIVE_TYPE_UINT8,
	DAT_IB_COLLECTIVE_TYPE_INT16,
	DAT_IB_COLLECTIVE_TYPE_UINT16,
	DAT_IB_COLLECTIVE_TYPE_INT32,
	DAT_IB_COLLECTIVE_TYPE_UINT32,
	DAT_IB_COLLECTIVE_TYPE_INT64,
	DAT_IB_COLLECTIVE_TYPE_UINT64,
	DAT_IB_COLLECTIVE_TYPE_FLOAT,
	DAT_IB_COLLECTIVE_TYPE_DOUBLE,
	DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE,
	DAT_IB_COLLECTIVE_TYPE_SHORT_INT,
	DAT_IB_COLLECTIVE_TYPE_2INT,
	DAT_IB_COLLECTIVE_TYPE_FLOAT_INT,
	DAT_IB_COLLECTIVE_TYPE_LONG_INT,
	DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT,
} DAT_IB_COLLECTIVE_DATA_TYPE;

typedef enum dat_ib_collective_reduce_data_op {
	DAT_IB_COLLECTIVE_REDUCE_OP_MAX,
	DAT_IB_COLLECTIVE_REDUCE_OP_MIN,
	DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
	DAT_IB_COLLECTIVE_REDUCE_OP_PROD,
	DAT_IB_COLLECTIVE_REDUCE_OP_LAND,
	DAT_IB_COLLECTIVE_REDUCE_OP_BAND,
	DAT_IB_COLLECTIVE_REDUCE_OP_LOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_BOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_LXOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_BXOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC,
	DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC,
} DAT_IB_COLLECTIVE_REDUCE_DATA_OP;

#define dat_ib_collective_create_member(ia, progress, member, size) \
	dat_extension_op(ia, DAT_IB_COLLECTIVE_CREATE_MEMBER_OP, (void *)(progress), (DAT_IB_COLLECTIVE_MEMBER *)(member), \
		(DAT_UINT32 *)(size))
#define dat_ib_collective_free_member(ia, member) \
	dat_extension_op(ia, DAT_IB_COLLECTIVE_FREE_MEMBER_OP, (DAT_IB_COLLECTIVE_MEMBER)(member))
#define dat_ib_collective_create_group(members, count, self, id, info, evd, pz, context) \
	dat_extension_op(evd, DAT_IB_COLLECTIVE_CREATE_GROUP_OP, (DAT_IB_COLLECTIVE_MEMBER *)(members), (DAT_COUNT)(count), \
		(unsigned)(self), (unsigned)(id), (DAT_IB_COLLECTIVE_GROUP *)(info), (DAT_PZ_HANDLE)(pz), context)
#define dat_ib_collective_free_group(group) dat_extension_op(group, DAT_IB_COLLECTIVE_FREE_GROUP_OP)
#define dat_ib_collective_set_clock(group, clock, context) \
	dat_extension_op(group, DAT_IB_COLLECTIVE_SET_CLOCK_OP, (DAT_UINT64)(clock), context)
#define dat_ib_collective_read_clock(group, clock) dat_extension_op(group, DAT_IB_COLLECTIVE_READ_CLOCK_OP, (DAT_UINT64 *)(clock))

/* The other operations take a buffer with one size, or with a size and an offset for each member. */
#define DAT_IB_FLAT_(buffer, size) (DAT_PVOID)(buffer), (DAT_COUNT)(size)
#define DAT_IB_SPLIT_(buffer, sizes, offsets) (DAT_PVOID)(buffer), (DAT_COUNT *)(sizes), (DAT_COUNT *)(offsets)
#define DAT_IB_POST_(op, group, context, flags, ...) \
	dat_extension_op(group, DAT_IB_COLLECTIVE_##op##_OP, __VA_ARGS__, context, (DAT_COMPLETION_FLAGS)(flags))

#define dat_ib_collective_barrier(group, context, flags) \
	dat_extension_op(group, DAT_IB_COLLECTIVE_BARRIER_OP, context, (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_broadcast(group, buffer, size, root, context, flags) \
	DAT_IB_POST_(BROADCAST, group, context, flags, DAT_IB_FLAT_(buffer, size), (unsigned)(root))
#define dat_ib_collective_scatter(group, out, out_size, in, in_size, root, context, flags) \
	DAT_IB_POST_(SCATTER, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size), (unsigned)(root))
#define dat_ib_collective_scatterv(group, out, sizes, offsets, in, in_size, root, context, flags) \
	DAT_IB_POST_(SCATTERV, group, context, flags, DAT_IB_SPLIT_(out, sizes, offsets), DAT_IB_FLAT_(in, in_size), (unsigned)(root))
#define dat_ib_collective_gather(group, out, out_size, in, in_size, root, context, flags) \
	DAT_IB_POST_(GATHER, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size), (unsigned)(root))
#define dat_ib_collective_gatherv(group, out, out_size, in, sizes, offsets, root, context, flags) \
	DAT_IB_POST_(GATHERV, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_SPLIT_(in, sizes, offsets), (unsigned)(root))
#define dat_ib_collective_allgather(group, out, out_size, in, in_size, context, flags) \
	DAT_IB_POST_(ALLGATHER, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size))
#define dat_ib_collective_allgatherv(group, out, out_size, in, sizes, offsets, context, flags) \
	DAT_IB_POST_(ALLGATHERV, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_SPLIT_(in, sizes, offsets))
#define dat_ib_collective_alltoall(group, out, out_size, in, in_size, context, flags) \
	DAT_IB_POST_(ALLTOALL, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size))
#define dat_ib_collective_alltoallv(group, out, out_sizes, out_offsets, in, in_sizes, in_offsets, context, flags) \
	DAT_IB_POST_(ALLTOALLV, group, context, flags, DAT_IB_SPLIT_(out, out_sizes, out_offsets), \
		DAT_IB_SPLIT_(in, in_sizes, in_offsets))
#define dat_ib_collective_reduce(group, out, out_size, in, in_size, op, type, root, context, flags) \
	DAT_IB_POST_(REDUCE, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size), (int)(op), \
		(int)(type), (unsigned)(root))
#define dat_ib_collective_allreduce(group, out, out_size, in, in_size, op, type, context, flags) \
	DAT_IB_POST_(ALLREDUCE, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size), (int)(op), (int)(type))
#define dat_ib_collective_reduce_scatter(group, out, out_size, in, in_sizes, op, type, context, flags) \
	DAT_IB_POST_(REDUCE_SCATTER, group, context, flags, DAT_IB_FLAT_(out, out_size), (DAT_PVOID)(in), \
		(DAT_COUNT *)(in_sizes), (int)(op), (int)(type))
#define dat_ib_collective_scan(group, out, out_size, in, in_size, op, type, context, flags) \
	DAT_IB_POST_(SCAN, group, context, flags, DAT_IB_FLAT_(out, out_size), DAT_IB_FLAT_(in, in_size), (int)(op), (int)(type))

#endif
