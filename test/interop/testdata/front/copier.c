/* Loads a second instance of the library that it is given, as a forked child does with the core. */
#include <dlfcn.h>

#include "front.h"

int main(int count, char **arguments)
{
	void *copy = count == 2 ? front_open_copy(arguments[1]) : NULL;
	int (*answer)(void) = copy ? dlsym(copy, "answer") : NULL;

	return !answer || answer() != 42;
}
