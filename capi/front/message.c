/* The fronts' messages. A C program sees only a return code, so the cause goes to standard error. */
#include <stdarg.h>
#include <stdio.h>

#include "front.h"

void front_say(const char *format, ...)
{
	char text[1024], line[4 * sizeof(text)];
	size_t n = 0;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c < ' ' || *c == 0x7f)
			n += sprintf(line + n, "\\x%02x", *c);
		else
			line[n++] = *c;
	}
	fprintf(stderr, "darter: %.*s\n", (int)n, line);
}
