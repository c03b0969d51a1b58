/* Allocations that are released together. */
#ifndef FS_BASE_ARENA_H
#define FS_BASE_ARENA_H

#include "fairshare.h"

typedef struct {
    union fs_block *blocks;
    fs_error *error; /* where a failed allocation is reported */
    bool failed;
    char *spare; /* the unused end of the latest chunk */
    size_t spare_size;
} fs_arena;

/* Zeroed memory, or NULL with the arena's error set. A count of 0 succeeds. */
void *fs_arena_alloc(fs_arena *arena, size_t count, size_t size);
char *fs_arena_copy(fs_arena *arena, const char *text);
void fs_arena_release(fs_arena *arena);

/* An arena for one function's work. Closing it releases it, and passes a failure on to `outer`. */
fs_arena fs_scratch_open(const fs_arena *outer);
void fs_scratch_close(fs_arena *scratch, fs_arena *outer);

/* Sets the error and returns false. */
bool fs_out_of_memory(fs_error *error);

#define FS_NEW(arena, type, count) ((type *)fs_arena_alloc((arena), (count), sizeof(type)))

#endif
