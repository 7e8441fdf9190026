/* DAT's return values, for the version of the udat.h that has been included. */
#ifndef DARTER_DAT_STATUS_H
#define DARTER_DAT_STATUS_H

#define FAILURE(type, subtype) ((DAT_RETURN)(DAT_CLASS_ERROR | (type) | (subtype)))
#define BAD_ARGUMENT(place) FAILURE(DAT_INVALID_PARAMETER, DAT_INVALID_ARG##place)
#define BAD_HANDLE(subtype) FAILURE(DAT_INVALID_HANDLE, subtype)
#define NO_MEMORY FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY)

#endif
