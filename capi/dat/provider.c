/* How libdarter-dat.so enters a registry: the system's or ours, of either version. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "provider.h"

struct record {
	struct record *next;
	bool registered;
	struct darter_dat_entry entry;
};

const struct darter_dat_calls *core;

/* The library is never unloaded, so a stale handle always points here. Only the words in use cost memory. */
static uintptr_t handles[DARTER_DAT_HANDLES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct record *records;

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(take_lock, drop_lock, drop_lock);
}

/*
 * Finds a function of the registry that has loaded us. Both versions have the same names, and a
 * program may have opened its registry privately, so the linker can't do this.
 */
static void *registry_function(const DAT_PROVIDER_INFO *info, const char *name)
{
	void *registry = dlopen(info->dapl_version_major == 1 ? "libdat.so.1" : "libdat2.so.2", RTLD_LAZY | RTLD_NOLOAD);
	void *function = dlsym(registry ? registry : RTLD_DEFAULT, name);

	if (registry)
		dlclose(registry);
	return function;
}

/* The caller has the lock. */
static struct record *find(const DAT_PROVIDER_INFO *info)
{
	for (struct record *record = records; record; record = record->next) {
		const DAT_PROVIDER_INFO *own = &record->entry.info;

		if (strcmp(own->ia_name, info->ia_name) == 0 && own->dapl_version_major == info->dapl_version_major &&
			own->dapl_version_minor == info->dapl_version_minor && own->is_thread_safe == info->is_thread_safe)
			return record;
	}
	return NULL;
}

/* Returns the record for a key, which is new only the first time. The caller has the lock. */
static struct record *obtain(const DAT_PROVIDER_INFO *info)
{
	struct record *record = find(info);

	if (record || !(record = calloc(1, sizeof(*record))))
		return record;
	record->entry.info = *info;
	record->entry.table = info->dapl_version_major == 1 ? table_1_2 : table_2_0;
	record->entry.table.device_name = record->entry.info.ia_name;
	record->entry.handles = handles;
	record->next = records;
	return records = record;
}

PUBLIC void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *ia_params)
{
	__typeof__(dat_registry_add_provider) *add = registry_function(info, "dat_registry_add_provider");
	void *translate = info->dapl_version_major == 1 ? NULL : registry_function(info, "dats_get_ia_handle");
	const struct darter_dat_calls *calls;
	struct record *record;
	char *params;

	if (info->dapl_version_major != 2 && (info->dapl_version_major != 1 || info->dapl_version_minor != 2)) {
		front_say("\"%s\" is for DAT %u.%u; write u2.0 or u1.2 in its line", info->ia_name, info->dapl_version_major,
			info->dapl_version_minor);
		return;
	}
	if (!add) {
		front_say("can't find dat_registry_add_provider; link the program with the shared libdat2 or libdat");
		return;
	}
	calls = core_find("darter_dat_calls");
	if (!calls || !(params = strdup(ia_params ? ia_params : "")))
		return;
	take_lock();
	if (!core)
		core = calls;
	record = obtain(info);
	if (record && !record->registered) {
		free(record->entry.params);
		record->entry.params = params;
		record->entry.translate = translate;
		record->registered = true;
	} else {
		free(params);
	}
	drop_lock();
	if (record)
		add(&record->entry.table, info);
}

PUBLIC void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	__typeof__(dat_registry_remove_provider) *remove = registry_function(info, "dat_registry_remove_provider");
	struct record *record;

	take_lock();
	record = find(info);
	drop_lock();
	if (!record || !remove || remove(&record->entry.table, info) != DAT_SUCCESS)
		return;
	take_lock();
	record->registered = false;
	drop_lock();
}

struct darter_dat_entry *provider_entry(const char *name, DAT_UINT32 major)
{
	struct record *record;

	take_lock();
	for (record = records; record; record = record->next)
		if (record->registered && record->entry.info.dapl_version_major == major && strcmp(record->entry.info.ia_name, name) == 0)
			break;
	drop_lock();
	return record ? &record->entry : NULL;
}

DAT_RETURN provider_open(const char *name, DAT_UINT32 major, DAT_COUNT async_length, DAT_EVD_HANDLE *async, DAT_IA_HANDLE *ia)
{
	struct darter_dat_entry *entry = name ? provider_entry(name, major) : NULL;

	if (!entry)
		return BAD_ARGUMENT(1);
	RETURN_FROM_CORE(CONTROL, ia_open(entry, async_length, async, ia));
}
