/* Darter has only the user-level API, so this header is the same as udat.h. */
#include "udat.h"
