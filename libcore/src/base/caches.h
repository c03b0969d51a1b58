/* A cache saves time and changes no answer. A build with -DFS_NO_CACHES works everything out
 * afresh, so that the tests can compare the two. */
#ifndef FS_BASE_CACHES_H
#define FS_BASE_CACHES_H

#ifdef FS_NO_CACHES
#define FS_USES_CACHES 0
#else
#define FS_USES_CACHES 1
#endif

#endif
