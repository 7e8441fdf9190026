/* The providers of libdat2 and libdat: finds a name's, loads it, and unloads it after its last user. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lines.h"
#include "registry_providers.h"

pthread_mutex_t loading = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static const struct darter_dat_lines *parser; /* set once the lines have been read */
static const struct darter_dat_line *lines;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct provider *providers;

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

DAT_RETURN provider_acquire(DAT_PROVIDER_INFO wanted, struct provider **found)
{
	DAT_RETURN_SUBTYPE closest = DAT_NAME_NOT_REGISTERED;
	struct provider *provider;
	bool tried = false;

	if (wanted.dapl_version_major != DAT_VERSION_MAJOR) {
		front_say("the program was compiled for DAT %u.%u, but linked with the library of %d.%d", wanted.dapl_version_major,
			wanted.dapl_version_minor, DAT_VERSION_MAJOR, DAT_VERSION_MINOR);
		return FAILURE(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
	}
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
	*found = provider;
	if (provider)
		return DAT_SUCCESS;
	return FAILURE(DAT_PROVIDER_NOT_FOUND, tried ? DAT_NAME_NOT_REGISTERED : closest);
}

void provider_release(struct provider *provider)
{
	DAT_PROVIDER_INFO info = provider->info;
	void *library = NULL;

	pthread_mutex_lock(&loading);
	pthread_mutex_lock(&lock);
	if (--provider->users == 0)
		library = provider->library;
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
