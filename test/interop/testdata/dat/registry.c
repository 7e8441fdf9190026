/* Darter's own registry, with the file that TestCRegistry writes. */
#include <dlfcn.h>

#include "suite.h"

static DAT_RETURN try_open(char *name, DAT_UINT32 minor, DAT_BOOLEAN thread_safe)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN status = dat_ia_openv(name, 1, &async, &ia, DAT_VERSION_MAJOR, minor, thread_safe);

	return status == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) : status;
}
#define TRY(name) try_open(name, DAT_VERSION_MINOR, DAT_FALSE)

static int times_listed(const char *name)
{
	DAT_PROVIDER_INFO infos[64], *list[64];
	DAT_COUNT needed, returned, times = 0;

	for (int i = 0; i < 64; i++)
		list[i] = &infos[i];
	BAD_ARGUMENT(dat_registry_list_providers(0, &needed, NULL), 1);
	CHECK(needed <= 64);
	OK(dat_registry_list_providers(1, &returned, list));
	CHECK(returned == 1);
	OK(dat_registry_list_providers(needed, &returned, list));
	CHECK(returned == needed);
	for (int i = 0; i < returned; i++) {
		CHECK(infos[i].dapl_version_major == DAT_VERSION_MAJOR);
		times += strcmp(infos[i].ia_name, name) == 0;
	}
	return times;
}

static DAT_PROVIDER own_table;
static DAT_PROVIDER *own_adapter = &own_table;

static DAT_RETURN own_open(DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE *async, DAT_IA_HANDLE *ia)
{
	CHECK(strcmp(name, "own") == 0 && length == 1 && !*async);
	*ia = &own_adapter;
	return DAT_SUCCESS;
}

static DAT_RETURN own_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	CHECK(ia == &own_adapter && flags == DAT_CLOSE_GRACEFUL_FLAG);
	return DAT_SUCCESS;
}

static void added_at_run_time(void)
{
	DAT_PROVIDER_INFO info = {"own", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_FALSE};
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_HANDLE ia, pz;

	own_table = (DAT_PROVIDER){.device_name = "own", .ia_open_func = own_open, .ia_close_func = own_close};
	OK(dat_registry_add_provider(&own_table, &info));
	FAILS(dat_registry_add_provider(&own_table, &info), DAT_PROVIDER_ALREADY_REGISTERED, 0);
	CHECK(times_listed("own") == 1);
	FAILS(try_open("own", DAT_VERSION_MINOR, DAT_TRUE), DAT_PROVIDER_NOT_FOUND, DAT_THREAD_SAFETY_NOT_FOUND);
	OK(dat_ia_open("own", 1, &async, &ia));
	FAILS(dat_pz_create(ia, &pz), DAT_NOT_IMPLEMENTED, 0);
	FAILS(dat_registry_remove_provider(&own_table, &info), DAT_PROVIDER_IN_USE, 0);
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	OK(dat_registry_remove_provider(&own_table, &info));
	FAILS(TRY("own"), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	CHECK(times_listed("own") == 0);
}

/* The other version's library, opened privately, serves beside this one with the same provider. */
static void beside_the_other_version(void)
{
	const DAT_UINT32 major = 3 - DAT_VERSION_MAJOR, minor = 2 - DAT_VERSION_MINOR;
	void *other = dlopen(major == 1 ? "libdat.so.1" : "libdat2.so.2", RTLD_NOW | RTLD_LOCAL);
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	static struct end own;

	CHECK(other);
	open_end(&own);
	OK(((DAT_IA_OPENV_FUNC)dlsym(other, "dat_ia_openv"))(entry, 1, &async, &ia, major, minor, DAT_FALSE));
	CHECK(DAT_HANDLE_TO_PROVIDER(ia) != DAT_HANDLE_TO_PROVIDER(own.ia));
	OK(((DAT_IA_CLOSE_FUNC)dlsym(other, "dat_ia_close"))(ia, DAT_CLOSE_GRACEFUL_FLAG));
	close_end(&own);
}

void test_registry(void)
{
	OK(TRY(entry));
	OK(try_open(entry, DAT_VERSION_MINOR, DAT_TRUE));
	OK(TRY("darter-shm"));
	OK(TRY("second-try"));
	CHECK(times_listed(entry) == 1 && times_listed("darter-shm") == 1 && times_listed("second-try") == 1);
	FAILS(TRY("missing"), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	FAILS(TRY("no-provider"), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	FAILS(TRY("faulty"), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	FAILS(TRY("\033unknown"), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	FAILS(TRY(DAT_VERSION_MAJOR == 1 ? "only-new" : "only-old"), DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
	FAILS(try_open(entry, 9, DAT_FALSE), DAT_PROVIDER_NOT_FOUND, DAT_MINOR_NOT_FOUND);
	CHECK(TRY("bad-params") != DAT_SUCCESS);
	BAD_ARGUMENT(TRY(NULL), 1);
#ifndef OLD
	/* Debian's provider loads and registers. It is its own open that fails, for want of an adapter. */
	CHECK(DAT_GET_TYPE(TRY("debian")) != DAT_PROVIDER_NOT_FOUND);
#endif
	added_at_run_time();
	beside_the_other_version();
}
