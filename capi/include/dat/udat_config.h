/*
 * The version of DAT that the headers in this folder describe. Only this file and dat_layouts.h
 * are 1.2's own: the build copies the others from dat2.
 */
#ifndef DAT_UDAT_CONFIG_H
#define DAT_UDAT_CONFIG_H

#define DAT_VERSION_MAJOR 1
#define DAT_VERSION_MINOR 2

/* What dat_ia_open asks of a registry entry. Installed files say "nonthreadsafe". */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

#endif
