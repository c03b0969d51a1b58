/* Numbers names in the order in which they are first seen. A name is unique within its scope,
 * whatever its letter case. */
#ifndef FS_BASE_NAME_TABLE_H
#define FS_BASE_NAME_TABLE_H

#include "base/arena.h"

#define FS_ABSENT SIZE_MAX

typedef struct {
    size_t count, mask;
    uint32_t *slots; /* a number plus 1, or 0 */
    struct fs_entry *entries;
} fs_name_table;

/* Makes room for `most` names, so that adding one cannot fail. The names are not copied. */
bool fs_name_table_init(fs_name_table *table, size_t most, fs_arena *arena);

/* The name's number, or FS_ABSENT. */
size_t fs_name_table_find(const fs_name_table *table, size_t scope, const char *name);

/* Returns whether the name is new. */
bool fs_name_table_add(fs_name_table *table, size_t scope, const char *name, size_t *number);

#endif
