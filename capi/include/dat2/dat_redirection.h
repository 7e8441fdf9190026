/* The provider's table is in udat_redirection.h. */
#include "udat_redirection.h"
