#include "base/name_table.h"

#include "base/letter_case.h"

#include <string.h>

struct fs_entry {
    size_t scope;
    const char *name;
};

bool fs_name_table_init(fs_name_table *table, size_t most, fs_arena *arena)
{
    size_t size = 2;
    while (size < 2 * most)
        size *= 2;
    *table = (fs_name_table){
        .mask = 1,
        .slots = FS_NEW(arena, uint32_t, size),
        .entries = FS_NEW(arena, struct fs_entry, most),
    };
    return table->slots && table->entries;
}

/* FNV-1a and linear probing. */
static uint32_t *find_slot(const fs_name_table *table, size_t scope, const char *name)
{
    uint64_t hash = (UINT64_C(14695981039346656037) ^ scope) * UINT64_C(1099511628211);
    for (const char *c = name; *c;)
        hash = (hash ^ fs_next_folded(&c)) * UINT64_C(1099511628211);
    for (size_t at = (size_t)(hash ^ (hash >> 32));; at++) {
        uint32_t *slot = &table->slots[at & table->mask];
        if (!*slot || (table->entries[*slot - 1].scope == scope &&
                       fs_same_name(table->entries[*slot - 1].name, name)))
            return slot;
    }
}

size_t fs_name_table_find(const fs_name_table *table, size_t scope, const char *name)
{
    uint32_t found = *find_slot(table, scope, name);
    return found ? found - 1 : FS_ABSENT;
}

/* Most names come many times, so only as many slots are in use as the table needs. They then stay
 * in the processor's cache. */
static void use_more_slots(fs_name_table *table)
{
    memset(table->slots, 0, (table->mask + 1) * sizeof *table->slots);
    table->mask = 2 * table->mask + 1;
    for (size_t i = 0; i < table->count; i++)
        *find_slot(table, table->entries[i].scope, table->entries[i].name) = (uint32_t)i + 1;
}

bool fs_name_table_add(fs_name_table *table, size_t scope, const char *name, size_t *number)
{
    uint32_t *slot = find_slot(table, scope, name);
    bool is_new = !*slot;
    if (is_new) {
        table->entries[table->count] = (struct fs_entry){scope, name};
        *slot = (uint32_t)++table->count;
    }
    *number = *slot - 1;
    if (2 * table->count > table->mask + 1)
        use_more_slots(table);
    return is_new;
}
