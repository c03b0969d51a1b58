/* The records of a large cloud lie far apart, and waiting for one takes longer than using it. */
#ifndef FS_BASE_PREFETCH_H
#define FS_BASE_PREFETCH_H

#include <stddef.h>

#define FS_CACHE_LINE 64

/* Has the processor load a record that will be read soon. GCC drops the call unless it is inlined.
 */
static inline __attribute__((always_inline)) void fs_prefetch(const void *record, size_t size)
{
    for (size_t at = 0; at < size; at += FS_CACHE_LINE)
        __builtin_prefetch((const char *)record + at);
}

#endif
