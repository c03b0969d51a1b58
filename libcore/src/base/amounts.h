/* Amounts of resource classes. */
#ifndef FS_BASE_AMOUNTS_H
#define FS_BASE_AMOUNTS_H

#include <stddef.h>
#include <stdint.h>

#define FS_MAX_CLASSES 256

typedef struct {
    const char *name; /* of the resource class */
    size_t class;     /* index into the snapshot's classes */
    int64_t value;
} fs_amount;

typedef struct {
    size_t count;
    fs_amount *items; /* sorted by name, without zeros */
} fs_amounts;

#endif
