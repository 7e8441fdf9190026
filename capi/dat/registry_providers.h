/* The registry's providers, for the adapters that are opened on them. */
#ifndef DARTER_DAT_REGISTRY_PROVIDERS_H
#define DARTER_DAT_REGISTRY_PROVIDERS_H

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "registry.h"

struct provider {
	struct provider *next;
	DAT_PROVIDER_INFO info;
	const DAT_PROVIDER *table;
	unsigned users;
	void *library; /* null if the program added it */
};

/* Held, before the other lock, while providers are loaded and unloaded. One may be built on another. */
extern pthread_mutex_t loading;
/* Guards the lists of providers and of adapters. */
extern pthread_mutex_t lock;

/* Finds or loads a provider, and counts a new user of it. */
DAT_RETURN provider_acquire(DAT_PROVIDER_INFO wanted, struct provider **found);
/* Undoes that, and unloads the provider after its last user. */
void provider_release(struct provider *provider);

static inline bool is_name(const char *name)
{
	return name && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH;
}

static inline DAT_PROVIDER_INFO key(const char *name, DAT_UINT32 major, DAT_UINT32 minor, bool thread_safe)
{
	DAT_PROVIDER_INFO info = {.dapl_version_major = major, .dapl_version_minor = minor, .is_thread_safe = thread_safe};

	snprintf(info.ia_name, sizeof(info.ia_name), "%s", name);
	return info;
}

#endif
