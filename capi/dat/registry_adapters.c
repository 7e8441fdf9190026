/* The open adapters of libdat2 and libdat. Each keeps its provider loaded. */
#include <stdlib.h>

#include "registry_providers.h"

/* The program gets the provider's own handle, so those in events and queries need no translating. */
struct adapter {
	struct adapter *next;
	DAT_IA_HANDLE handle;
	struct provider *provider;
	bool closing;
};

static struct adapter *adapters;

/* Makes the record of an adapter that is about to be opened. */
static DAT_RETURN prepare(DAT_PROVIDER_INFO wanted, struct adapter **adapter)
{
	DAT_RETURN status;

	*adapter = calloc(1, sizeof(**adapter));
	if (!*adapter)
		return NO_MEMORY;
	status = provider_acquire(wanted, &(*adapter)->provider);
	if (status != DAT_SUCCESS)
		free(*adapter);
	return status;
}

static void discard(struct adapter *adapter)
{
	provider_release(adapter->provider);
	free(adapter);
}

static void enlist(struct adapter *adapter, DAT_IA_HANDLE handle)
{
	pthread_mutex_lock(&lock);
	adapter->handle = handle;
	adapter->next = adapters;
	adapters = adapter;
	pthread_mutex_unlock(&lock);
}

/* The caller has the lock. */
static struct adapter *find_adapter(DAT_IA_HANDLE handle)
{
	struct adapter *adapter = adapters;

	while (adapter && adapter->handle != handle)
		adapter = adapter->next;
	return adapter;
}

/* Returns an open adapter, unless another thread is closing it. */
static struct adapter *begin_close(DAT_IA_HANDLE handle)
{
	struct adapter *adapter;

	pthread_mutex_lock(&lock);
	adapter = find_adapter(handle);
	if (adapter && adapter->closing)
		adapter = NULL;
	else if (adapter)
		adapter->closing = true;
	pthread_mutex_unlock(&lock);
	return adapter;
}

static DAT_RETURN finish_open(struct adapter *adapter, const DAT_IA_HANDLE *ia, DAT_RETURN status)
{
	if (status == DAT_SUCCESS)
		enlist(adapter, *ia);
	else
		discard(adapter);
	return status;
}

static DAT_RETURN finish_close(struct adapter *adapter, DAT_RETURN status)
{
	struct adapter **link = &adapters;

	pthread_mutex_lock(&lock);
	while (*link != adapter)
		link = &(*link)->next;
	if (status == DAT_SUCCESS)
		*link = adapter->next;
	adapter->closing = false;
	pthread_mutex_unlock(&lock);
	if (status == DAT_SUCCESS)
		discard(adapter);
	return status;
}

bool registry_is_open(DAT_IA_HANDLE ia)
{
	bool open;

	pthread_mutex_lock(&lock);
	open = find_adapter(ia) != NULL;
	pthread_mutex_unlock(&lock);
	return open;
}

/* Providers call this to learn the program's handle of an adapter. */
PUBLIC DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE *same)
{
	if (!registry_is_open(ia))
		return BAD_HANDLE(DAT_INVALID_HANDLE_IA);
	if (!same)
		return BAD_ARGUMENT(2);
	*same = ia;
	return DAT_SUCCESS;
}

PUBLIC DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async, DAT_IA_HANDLE *ia,
	DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN thread_safe)
{
	struct adapter *adapter;
	DAT_RETURN status;

	if (!is_name(name))
		return BAD_ARGUMENT(1);
	if (!ia)
		return BAD_ARGUMENT(4);
	status = prepare(key(name, major, minor, thread_safe), &adapter);
	if (status != DAT_SUCCESS)
		return status;
	return finish_open(adapter, ia, adapter->provider->table->ia_open_func(name, async_length, async, ia));
}

PUBLIC DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	struct adapter *adapter = begin_close(ia);

	if (!adapter)
		return BAD_HANDLE(DAT_INVALID_HANDLE_IA);
	return finish_close(adapter, adapter->provider->table->ia_close_func(ia, flags));
}

#if DAT_VERSION_MAJOR >= 2

DAT_RETURN registry_open_extension(DAT_EXTENDED_OP op, va_list args)
{
	DAT_NAME_PTR name = va_arg(args, DAT_NAME_PTR);
	DAT_HANDLE_EXTENDEDOP_FUNC extend;
	struct adapter *adapter;
	DAT_IA_HANDLE *ia;
	DAT_RETURN status;
	va_list ahead;

	va_copy(ahead, args);
	ia = va_arg(ahead, DAT_IA_HANDLE *);
	va_end(ahead);
	if (!is_name(name))
		return BAD_ARGUMENT(1);
	if (!ia)
		return BAD_ARGUMENT(2);
	status = prepare(key(name, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, false), &adapter);
	if (status != DAT_SUCCESS)
		return status;
	extend = adapter->provider->table->handle_extendedop_func;
	return finish_open(adapter, ia, extend ? extend(name, op, args) : FAILURE(DAT_NOT_IMPLEMENTED, 0));
}

DAT_RETURN registry_close_extension(DAT_IA_HANDLE ia, DAT_EXTENDED_OP op, va_list args)
{
	struct adapter *adapter = begin_close(ia);
	DAT_HANDLE_EXTENDEDOP_FUNC extend;

	if (!adapter)
		return BAD_HANDLE(DAT_INVALID_HANDLE_IA);
	extend = adapter->provider->table->handle_extendedop_func;
	return finish_close(adapter, extend ? extend(ia, op, args) : FAILURE(DAT_NOT_IMPLEMENTED, 0));
}

/* Asks the provider of an open adapter with the first name. The caller has loading, so that it stays loaded. */
static DAT_HA_RELATIONSHIP opinion(const char *name, DAT_NAME_PTR other)
{
	DAT_IA_HA_RELATED_FUNC ask = NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	DAT_BOOLEAN related;

	pthread_mutex_lock(&lock);
	for (const struct adapter *adapter = adapters; adapter && !ask; adapter = adapter->next) {
		if (!adapter->closing && strcmp(adapter->provider->info.ia_name, name) == 0) {
			ia = adapter->handle;
			ask = adapter->provider->table->ia_ha_related_func;
		}
	}
	pthread_mutex_unlock(&lock);
	if (!ask || ask(ia, other, &related) != DAT_SUCCESS)
		return DAT_HA_UNKNOWN;
	return related ? DAT_HA_TRUE : DAT_HA_FALSE;
}

PUBLIC DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first, DAT_NAME_PTR second, DAT_HA_RELATIONSHIP *answer)
{
	DAT_HA_RELATIONSHIP one, other;

	if (!is_name(first))
		return BAD_ARGUMENT(1);
	if (!is_name(second))
		return BAD_ARGUMENT(2);
	if (!answer)
		return BAD_ARGUMENT(3);
	pthread_mutex_lock(&loading);
	one = opinion(first, second);
	other = opinion(second, first);
	pthread_mutex_unlock(&loading);
	if (one == DAT_HA_UNKNOWN)
		*answer = other;
	else
		*answer = other == DAT_HA_UNKNOWN || other == one ? one : DAT_HA_CONFLICTING;
	return DAT_SUCCESS;
}

#endif
