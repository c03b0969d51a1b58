#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Small allocations share a chunk. The tests set this to 0, so that each one is checked alone. */
#ifndef FS_CHUNK
#define FS_CHUNK 16384
#endif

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

static void *add_block(fs_arena *arena, size_t count, size_t size)
{
    union fs_block *block = NULL;
    if (count <= (SIZE_MAX - sizeof *block) / size)
        block = calloc(1, sizeof *block + count * size);
    if (!block) {
        arena->failed = true;
        fs_out_of_memory(arena->error);
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block + 1;
}

void *fs_arena_alloc(fs_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes + 1 > FS_CHUNK / 8)
        return add_block(arena, count, size);
    size_t step = _Alignof(max_align_t);
    bytes = (bytes / step + 1) * step;
    if (bytes > arena->spare_size) {
        char *chunk = add_block(arena, FS_CHUNK, 1);
        if (!chunk)
            return NULL;
        arena->spare = chunk;
        arena->spare_size = FS_CHUNK;
    }
    arena->spare += bytes;
    arena->spare_size -= bytes;
    return arena->spare - bytes;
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
    arena->spare_size = 0;
}

fs_arena fs_scratch_open(const fs_arena *outer)
{
    return (fs_arena){.error = outer->error};
}

void fs_scratch_close(fs_arena *scratch, fs_arena *outer)
{
    outer->failed |= scratch->failed;
    fs_arena_release(scratch);
}
