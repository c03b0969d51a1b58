/* The records of a large cloud lie far apart, and waiting for one takes longer than using it. */
#ifndef FS_BASE_PREFETCH_H
#define FS_BASE_PREFETCH_H

#include <stddef.h>

#define FS_CACHE_LINE 64

/* How many steps ahead a walk loads its records. */
#define FS_AHEAD 6
/* GCC drops the call of a function that only prefetches, unless it is inlined. */
#define FS_PREFETCHER static inline __attribute__((always_inline))

/* Has the processor load a record that will be read soon. It may be NULL. */
FS_PREFETCHER void fs_prefetch(const void *record, size_t size)
{
    for (size_t at = 0; record && at < size; at += FS_CACHE_LINE)
        __builtin_prefetch((const char *)record + at);
}

#endif
