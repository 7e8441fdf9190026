/* The registry of libdat2 and libdat: finds a name's provider, loads it, and counts its open adapters. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lines.h"
#include "registry.h"

struct provider {
	struct provider *next;
	DAT_PROVIDER_INFO info;
	const DAT_PROVIDER *table;
	unsigned users;
	void *library; /* null if the program added it */
};

/* The program gets the provider's own handle, so those in events and queries need no translating. */
struct adapter {
	struct adapter *next;
	DAT_IA_HANDLE handle;
	struct provider *provider;
	bool closing;
};

/* Held, before the other lock, while providers are loaded and unloaded. One may be built on another. */
static pthread_mutex_t loading = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static const struct darter_dat_lines *parser; /* set once the lines have been read */
static const struct darter_dat_line *lines;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct provider *providers;
static struct adapter *adapters;

static void before_fork(void)
{
	pthread_mutex_lock(&loading);
	pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&lock);
	pthread_mutex_unlock(&loading);
}

static void in_child(void)
{
	pthread_mutex_unlock(&lock);
	loading = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* its owner has a new id */
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

static bool is_name(const char *name)
{
	return name && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH;
}

static DAT_PROVIDER_INFO key(const char *name, DAT_UINT32 major, DAT_UINT32 minor, bool thread_safe)
{
	DAT_PROVIDER_INFO info = {.dapl_version_major = major, .dapl_version_minor = minor, .is_thread_safe = thread_safe};

	snprintf(info.ia_name, sizeof(info.ia_name), "%s", name);
	return info;
}

/* Darter's provider is thread-safe, whatever a line says for the sake of other registries. */
static DAT_PROVIDER_INFO offer_of(const struct darter_dat_line *line)
{
	return key(line->name, line->major, line->minor, line->thread_safe || line->is_darter);
}

/* Returns zero if an offer serves, and otherwise a subtype, which is the higher the closer it came. */
static DAT_RETURN_SUBTYPE mismatch(const DAT_PROVIDER_INFO *offer, const DAT_PROVIDER_INFO *wanted)
{
	if (strcmp(offer->ia_name, wanted->ia_name) != 0)
		return DAT_NAME_NOT_REGISTERED;
	if (offer->dapl_version_major != wanted->dapl_version_major)
		return DAT_MAJOR_NOT_FOUND;
	if (offer->dapl_version_minor != wanted->dapl_version_minor)
		return DAT_MINOR_NOT_FOUND;
	if (wanted->is_thread_safe && !offer->is_thread_safe)
		return DAT_THREAD_SAFETY_NOT_FOUND;
	return DAT_NO_SUBTYPE;
}

/* Returns the link to the provider with exactly this key, or the list's last. The caller has the lock. */
static struct provider **link_to(const DAT_PROVIDER_INFO *info)
{
	struct provider **link = &providers;

	while (*link && (mismatch(&(*link)->info, info) || mismatch(info, &(*link)->info)))
		link = &(*link)->next;
	return link;
}

PUBLIC DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	DAT_RETURN status = DAT_SUCCESS;
	struct provider **link;

	if (!table || !table->ia_open_func || !table->ia_close_func)
		return BAD_ARGUMENT(1);
	if (!info || !is_name(info->ia_name))
		return BAD_ARGUMENT(2);
	pthread_mutex_lock(&lock);
	link = link_to(info);
	if (*link)
		status = FAILURE(DAT_PROVIDER_ALREADY_REGISTERED, 0);
	else if ((*link = malloc(sizeof(**link))))
		**link = (struct provider){.info = *info, .table = table};
	else
		status = NO_MEMORY;
	pthread_mutex_unlock(&lock);
	return status;
}

PUBLIC DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	DAT_RETURN status = DAT_SUCCESS;
	struct provider **link, *provider;

	if (!table)
		return BAD_ARGUMENT(1);
	if (!info || !is_name(info->ia_name))
		return BAD_ARGUMENT(2);
	pthread_mutex_lock(&lock);
	link = link_to(info);
	provider = *link;
	if (!provider) {
		status = FAILURE(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	} else if (provider->users > 0) {
		status = FAILURE(DAT_PROVIDER_IN_USE, 0);
	} else {
		*link = provider->next;
		free(provider);
	}
	pthread_mutex_unlock(&lock);
	return status;
}

bool registry_knows(const DAT_PROVIDER *table)
{
	static __thread const DAT_PROVIDER *recent;
	const struct provider *provider;

	if (table == recent)
		return table != NULL;
	pthread_mutex_lock(&lock);
	for (provider = providers; provider && provider->table != table;)
		provider = provider->next;
	pthread_mutex_unlock(&lock);
	if (provider)
		recent = table;
	return provider != NULL;
}

/* The caller has loading. Without the core there are no lines, but providers that the program added still work. */
static void read_lines(void)
{
	const struct darter_dat_lines *found;

	if (parser || !(found = core_find("darter_dat_lines")) || !core_enter(CORE_CONTROL))
		return;
	lines = found->read();
	parser = found;
	core_leave();
}

static void note_miss(DAT_RETURN_SUBTYPE *closest, DAT_RETURN_SUBTYPE miss)
{
	if (miss > *closest)
		*closest = miss;
}

/* Counts a new user of a provider that is there already. */
static struct provider *use(const DAT_PROVIDER_INFO *wanted, DAT_RETURN_SUBTYPE *closest)
{
	DAT_RETURN_SUBTYPE miss;
	struct provider *provider;

	pthread_mutex_lock(&lock);
	for (provider = providers; provider && (miss = mismatch(&provider->info, wanted)); provider = provider->next)
		note_miss(closest, miss);
	if (provider)
		provider->users++;
	pthread_mutex_unlock(&lock);
	return provider;
}

/* Returns a line's provider, with one user; or says why not. The caller has loading. */
static struct provider *load(const struct darter_dat_line *line)
{
	DAT_PROVIDER_INFO info = offer_of(line);
	DAT_RETURN_SUBTYPE ignored = DAT_NO_SUBTYPE;
	DAT_PROVIDER_INIT_FUNC init;
	struct provider *provider = NULL;
	void *library;

	if (line->is_darter && !strchr(line->library, '/'))
		library = front_open_sibling(line->library);
	else
		library = dlopen(line->library, RTLD_NOW | RTLD_LOCAL);
	if (!library) {
		front_say("%s: can't load the provider of \"%s\": %s; install it, or correct the line", line->origin, line->name, dlerror());
		return NULL;
	}
	init = (DAT_PROVIDER_INIT_FUNC)dlsym(library, DAT_PROVIDER_INIT_FUNC_STR);
	if (init) {
		init(&info, line->params);
		provider = use(&info, &ignored);
	}
	if (provider) {
		provider->library = library;
		return provider;
	}
	front_say("%s: %s %s \"%s\"; correct the line", line->origin, line->library,
		init ? "has declined to serve" : "has no dat_provider_init, so it is no provider for", line->name);
	dlclose(library);
	return NULL;
}

static void explain(DAT_PROVIDER_INFO *wanted, DAT_RETURN_SUBTYPE closest)
{
	if (closest == DAT_THREAD_SAFETY_NOT_FOUND) {
		front_say("the program wants \"%s\" to be thread-safe, and its entry isn't", wanted->ia_name);
	} else if (parser && core_enter(CORE_CONTROL)) {
		parser->explain(wanted->ia_name, wanted->dapl_version_major, wanted->dapl_version_minor);
		core_leave();
	}
}

/* Finds or loads a provider, and makes the record of an adapter that is about to be opened on it. */
static DAT_RETURN prepare(DAT_PROVIDER_INFO wanted, struct adapter **adapter)
{
	DAT_RETURN_SUBTYPE closest = DAT_NAME_NOT_REGISTERED;
	struct provider *provider;
	bool tried = false;

	if (wanted.dapl_version_major != DAT_VERSION_MAJOR) {
		front_say("the program was compiled for DAT %u.%u, but linked with the library of %d.%d", wanted.dapl_version_major,
			wanted.dapl_version_minor, DAT_VERSION_MAJOR, DAT_VERSION_MINOR);
		return FAILURE(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
	}
	*adapter = calloc(1, sizeof(**adapter));
	if (!*adapter)
		return NO_MEMORY;
	pthread_mutex_lock(&loading);
	provider = use(&wanted, &closest);
	if (!provider)
		read_lines();
	for (const struct darter_dat_line *line = lines; line && !provider; line = line->next) {
		DAT_PROVIDER_INFO offer = offer_of(line);
		DAT_RETURN_SUBTYPE miss = mismatch(&offer, &wanted);

		note_miss(&closest, miss);
		if (!miss) {
			tried = true;
			provider = load(line);
		}
	}
	if (!provider && !tried)
		explain(&wanted, closest);
	pthread_mutex_unlock(&loading);
	(*adapter)->provider = provider;
	if (provider)
		return DAT_SUCCESS;
	free(*adapter);
	return FAILURE(DAT_PROVIDER_NOT_FOUND, tried ? DAT_NAME_NOT_REGISTERED : closest);
}

/* Undoes prepare, and unloads the provider after its last adapter. */
static void discard(struct adapter *adapter)
{
	DAT_PROVIDER_INFO info = adapter->provider->info;
	void *library = NULL;

	pthread_mutex_lock(&loading);
	pthread_mutex_lock(&lock);
	if (--adapter->provider->users == 0)
		library = adapter->provider->library;
	pthread_mutex_unlock(&lock);
	if (library) {
		DAT_PROVIDER_FINI_FUNC fini = (DAT_PROVIDER_FINI_FUNC)dlsym(library, DAT_PROVIDER_FINI_FUNC_STR);
		bool gone;

		if (fini)
			fini(&info);
		pthread_mutex_lock(&lock);
		gone = !*link_to(&info);
		pthread_mutex_unlock(&lock);
		if (gone)
			dlclose(library);
	}
	pthread_mutex_unlock(&loading);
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

/* Whether an earlier line has this one's key. */
static bool is_repeated(const struct darter_dat_line *line)
{
	for (const struct darter_dat_line *other = lines; other != line; other = other->next)
		if (strcmp(other->name, line->name) == 0 && other->major == line->major && other->minor == line->minor &&
			other->thread_safe == line->thread_safe)
			return true;
	return false;
}

/* Counts an entry of this library's version, and fills its place. Returns false if that is null. */
static bool list_entry(DAT_PROVIDER_INFO info, DAT_COUNT places, DAT_COUNT *count, DAT_PROVIDER_INFO *list[])
{
	if (info.dapl_version_major != DAT_VERSION_MAJOR || (*count)++ >= places)
		return true;
	if (!list || !list[*count - 1])
		return false;
	*list[*count - 1] = info;
	return true;
}

PUBLIC DAT_RETURN dat_registry_list_providers(DAT_COUNT places, DAT_COUNT *returned, DAT_PROVIDER_INFO *list[])
{
	bool filled = true;

	if (!returned)
		return BAD_ARGUMENT(2);
	*returned = 0;
	pthread_mutex_lock(&loading);
	read_lines();
	for (const struct darter_dat_line *line = lines; line; line = line->next)
		if (!is_repeated(line))
			filled &= list_entry(key(line->name, line->major, line->minor, line->thread_safe), places, returned, list);
	pthread_mutex_lock(&lock);
	for (const struct provider *provider = providers; provider; provider = provider->next)
		if (!provider->library)
			filled &= list_entry(provider->info, places, returned, list);
	pthread_mutex_unlock(&lock);
	pthread_mutex_unlock(&loading);
	if (*returned > places && places <= 0)
		return BAD_ARGUMENT(1);
	/* MPI libraries offer a few places, and give up at any error. */
	if (*returned > places)
		*returned = places;
	return filled ? DAT_SUCCESS : BAD_ARGUMENT(3);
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
