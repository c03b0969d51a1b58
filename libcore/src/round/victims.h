/* The least that one request must take in order to fit. */
#ifndef FS_ROUND_VICTIMS_H
#define FS_ROUND_VICTIMS_H

#include "round/kept.h"

/* A round's effort counts the servers that are tried as victims. Looking at a host's figures is
 * much quicker, so this many hosts count as one server. */
#define FS_HOSTS_PER_EFFORT 16

/* Takes victims so that the pool admits the request, and lists them in its `victims`. If that
 * cannot be done, it takes none. */
bool fs_victims_find(const fs_kept *kept, fs_request_state *request, bool takes_only_idle);

/* Puts the request's victims back, and leaves it with none. */
void fs_victims_release(fs_request_state *request);

/* The order in which victims are spared, for qsort() on pointers. Servers that have had no notice
 * come first, and servers whose shelve has begun come last. Then a server that has yielded comes
 * after one that has not, which may have been admitted to its room. Busy servers come before idle
 * ones, and the longest idle last. Then the largest is first. */
int fs_victims_compare_to_spare(const void *left, const void *right);

#endif
