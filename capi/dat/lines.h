/* What the registry asks of the core, which has the only parser of dat.conf. It uses no type of DAT's. */
#ifndef DARTER_DAT_LINES_H
#define DARTER_DAT_LINES_H

#include <stdbool.h>
#include <stdint.h>

/* An entry of the file, or a built-in one. */
struct darter_dat_line {
	struct darter_dat_line *next;
	char *origin; /* for messages */
	char *name, *library, *params;
	uint32_t major, minor;
	bool thread_safe;
	bool is_darter;
};

/* The core exports one, as darter_dat_lines. */
struct darter_dat_lines {
	/* Reports the file's mistakes, and returns a list that lasts for ever. */
	struct darter_dat_line *(*read)(void);
	/* Says why that list has no entry of a name and version. */
	void (*explain)(char *name, uint32_t major, uint32_t minor);
};

#endif
