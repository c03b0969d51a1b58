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

static inline int64_t fs_amounts_get(const fs_amounts *amounts, size_t class)
{
    for (size_t i = 0; i < amounts->count; i++)
        if (amounts->items[i].class == class)
            return amounts->items[i].value;
    return 0;
}

static inline void fs_amounts_add(const fs_amounts *amounts, int64_t times, int64_t *per_class)
{
    for (size_t i = 0; i < amounts->count; i++)
        per_class[amounts->items[i].class] += amounts->items[i].value * times;
}

#endif
