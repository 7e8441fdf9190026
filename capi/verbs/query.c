/* The attributes of a device and of its port. */
#include <endian.h>
#include <string.h>

#include "library.h"

#undef ibv_query_port

/* The one partition is the default, with full membership. */
enum { PKEY = 0xffff };

static int check_port(uint32_t port)
{
	return port == PORT ? 0 : EINVAL;
}

/* The caller's header may be older or newer than ours. */
static void copy_sized(void *to, size_t size, const void *from, size_t known)
{
	memset(to, 0, size);
	memcpy(to, from, size < known ? size : known);
}

PUBLIC int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int error = attr ? CALL(DATA, query_device(context_handle(context), attr)) : EINVAL;

	if (!error) {
		attr->node_guid = attr->sys_image_guid = ibv_get_device_guid(context->device);
		attr->vendor_id = VENDOR;
	}
	return as_number(error);
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
	struct ibv_device_attr_ex *attr, size_t size)
{
	struct ibv_device_attr_ex own = {.phys_port_cnt_ex = 1};
	int error = input && input->comp_mask ? EINVAL : ibv_query_device(context, &own.orig_attr);

	own.device_cap_flags_ex = own.orig_attr.device_cap_flags;
	if (!error)
		copy_sized(attr, size, &own, sizeof(own));
	return as_number(error);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	struct ibv_port_attr own;
	int error = attr ? check_port(port) : EINVAL;

	if (!error && !(error = CALL(DATA, query_port(context_handle(context), &own))))
		copy_sized(attr, size, &own, sizeof(own));
	return as_number(error);
}

/* Programs that come here were compiled when the structure ended with flags. */
PUBLIC int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, port, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

/* An index past the table gives EINVAL, and an empty entry ENODATA. */
PUBLIC int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
	uint32_t flags, size_t size)
{
	struct ibv_gid_entry own;
	int error = flags || !entry || size < sizeof(own) ? EINVAL : check_port(port);

	if (!error && !(error = CALL(DATA, query_gid(context_handle(context), index, &own))))
		copy_sized(entry, size, &own, sizeof(own));
	return as_number(error);
}

PUBLIC ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room, uint32_t flags, size_t size)
{
	struct ibv_port_attr port;
	struct ibv_gid_entry own;
	size_t n = 0;
	int error;

	if (!context || flags || !entries || size < sizeof(own))
		return -as_number(EINVAL);
	if ((error = query_port(context, PORT, &port, sizeof(port))))
		return -error;
	for (int index = 0; index < port.gid_tbl_len; index++) {
		if ((error = CALL(DATA, query_gid(context_handle(context), index, &own))) == ENODATA)
			continue;
		if (error || n == room)
			return -as_number(error ? error : EINVAL);
		copy_sized((char *)entries + n++ * size, size, &own, sizeof(own));
	}
	return n;
}

/* The two older calls show an empty entry as zeros. */
static int query_gid_or_zeros(struct ibv_context *context, uint8_t port, uint32_t index, struct ibv_gid_entry *entry)
{
	int error = ibv_query_gid_ex(context, port, index, entry, 0);

	if (error == ENODATA)
		*entry = (struct ibv_gid_entry){0};
	return error == ENODATA ? 0 : error;
}

PUBLIC int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry;
	int error = gid ? query_gid_or_zeros(context, port, index, &entry) : EINVAL;

	if (!error)
		*gid = entry.gid;
	return as_minus_one(error);
}

/* It is private to rdma-core, but its own programs call it. */
enum sysfs_gid_type { SYSFS_IB_OR_ROCE_V1, SYSFS_ROCE_V2 };

PUBLIC int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, enum sysfs_gid_type *type)
{
	struct ibv_gid_entry entry;
	int error = type ? query_gid_or_zeros(context, port, index, &entry) : EINVAL;

	if (!error)
		*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_ROCE_V2 : SYSFS_IB_OR_ROCE_V1;
	return as_minus_one(error);
}

PUBLIC int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	int error = context && pkey && index == 0 ? check_port(port) : EINVAL;

	if (!error)
		*pkey = htobe16(PKEY);
	return as_minus_one(error);
}

PUBLIC int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	if (!context || check_port(port))
		return as_minus_one(EINVAL);
	return as_minus_one(be16toh(pkey) == PKEY ? 0 : ENOENT);
}

void query_install(struct verbs_context *verbs)
{
	verbs->query_device_ex = query_device_ex;
	verbs->query_port = query_port;
	verbs->context.ops._compat_query_device = ibv_query_device;
	verbs->context.ops._compat_query_port = ibv_query_port;
}
