/* How a provider enters the registry. */
#ifndef DAT_REGISTRY_H
#define DAT_REGISTRY_H

#include "udat_redirection.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The table must stay in place until it has been removed, which fails while an adapter is open. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info);
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info);

/*
 * A library that dat.conf names exports these two. The registry calls the first before an entry's
 * first open, and it adds a provider. The second, after the last close, removes it.
 */
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO *info, const char *ia_params);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO *info);
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_ha_relationship {
	DAT_HA_FALSE,
	DAT_HA_TRUE,
	DAT_HA_UNKNOWN,
	DAT_HA_CONFLICTING,
	DAT_HA_EXTENSION_BASE,
} DAT_HA_RELATIONSHIP;

/* Tells whether two adapters can stand in for each other, which only an open one's provider knows. */
DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first, DAT_NAME_PTR second, DAT_HA_RELATIONSHIP *answer);
#endif

#ifdef __cplusplus
}
#endif

#endif
