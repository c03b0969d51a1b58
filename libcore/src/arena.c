#include "arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

union fs_block {
    union fs_block *next;
    max_align_t alignment;
};

bool fs_out_of_memory(fs_error *error)
{
    error->kind = FS_ERROR_MEMORY;
    snprintf(error->text, sizeof error->text, "out of memory");
    return false;
}

void *fs_arena_alloc(fs_arena *arena, size_t count, size_t size)
{
    union fs_block *block = NULL;
    if (count <= (SIZE_MAX - sizeof *block) / size)
        block = calloc(1, sizeof *block + count * size);
    if (!block) {
        fs_out_of_memory(arena->error);
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block + 1;
}

char *fs_arena_copy(fs_arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = FS_NEW(arena, char, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void fs_arena_release(fs_arena *arena)
{
    while (arena->blocks) {
        union fs_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
