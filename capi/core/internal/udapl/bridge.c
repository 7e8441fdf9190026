//go:build cgo && linux

/* The tables through which DAT's fronts call Go, and the few things that Go asks of C. */
#include "_cgo_export.h"

#define H DAT_HANDLE h
#define ENTRY(name, ...) .name = udapl_##name,
const struct darter_dat_calls darter_dat_calls = {PASSED_CALLS(ENTRY) UNPACKED_CALLS(ENTRY)};

const struct darter_dat_lines darter_dat_lines = {.read = udapl_read_lines, .explain = udapl_explain};

DAT_HANDLE udapl_translate(struct darter_dat_entry *entry, DAT_HANDLE ia)
{
	DAT_HANDLE theirs;

	return entry->translate && entry->translate(ia, &theirs) == DAT_SUCCESS ? theirs : ia;
}

static __thread bool in_agent;

void udapl_call_agent(DAT_OS_WAIT_PROXY_AGENT agent, DAT_HANDLE evd)
{
	in_agent = true;
	agent.proxy_agent_func(agent.instance_data, evd);
	in_agent = false;
}

bool udapl_in_agent(void)
{
	return in_agent;
}

void udapl_print(_GoString_ text)
{
	fwrite(text.p, 1, text.n, stdout);
}
