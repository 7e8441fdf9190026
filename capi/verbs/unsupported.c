/* What only a kernel's device can do. These are defined so that the system's library never gets one of our objects. */
#include "library.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

PUBLIC struct ibv_context *ibv_import_device(int cmd_fd)
{
	return as_pointer(EOPNOTSUPP, NULL);
}

PUBLIC struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t handle)
{
	return as_pointer(EOPNOTSUPP, NULL);
}

PUBLIC struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	return as_pointer(EOPNOTSUPP, NULL);
}

PUBLIC struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t handle)
{
	return as_pointer(EOPNOTSUPP, NULL);
}

PUBLIC void ibv_unimport_pd(struct ibv_pd *pd)
{
	errno = EOPNOTSUPP;
}

PUBLIC void ibv_unimport_mr(struct ibv_mr *mr)
{
	errno = EOPNOTSUPP;
}

PUBLIC void ibv_unimport_dm(struct ibv_dm *dm)
{
	errno = EOPNOTSUPP;
}

PUBLIC struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access)
{
	return as_pointer(EOPNOTSUPP, NULL);
}

PUBLIC int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return as_number(EOPNOTSUPP);
}

PUBLIC int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return as_number(EOPNOTSUPP);
}

PUBLIC int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr, uint8_t mac[ETHERNET_LL_SIZE], uint16_t *vlan)
{
	return -as_number(EOPNOTSUPP);
}

/* The drivers of the library's first version call it as they are loaded. */
PUBLIC void ibv_register_driver(const char *name, void *(*init)(const char *path, int version))
{
	errno = EOPNOTSUPP;
}
