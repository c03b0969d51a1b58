/* A timeline of the room that is taken, on one host or in one total. It knows amounts and times,
 * and nothing of who takes the room. No question changes it.
 *
 * A span that is `running` has begun, so what is free at present already lacks its amounts, and it
 * gives them back at its end. Any other span takes its amounts during its windows. At one instant,
 * ends come before starts. A lack of memory shows in the arena. */
#ifndef FS_PLANNER_PLANNER_H
#define FS_PLANNER_PLANNER_H

#include "base/amounts.h"
#include "base/heap.h"
#include "planner/times.h"

typedef struct fs_planner fs_planner;

/* What planners share: their memory, and room for a question to work in. */
typedef struct {
    fs_arena *arena;
    int64_t *effort; /* grows by about one for each repeated window that is visited; may be NULL */
    fs_heap events;
} fs_planner_space;

/* The planner keeps the pointers, so amounts may change in place. */
typedef struct {
    const void *owner;
    fs_times times;
    const fs_amounts *classes; /* NULL: it takes everything */
    const int64_t *amounts;    /* one per class; less than 0 counts as 0 */
} fs_planner_span;

/* What a question assumes of a running span. */
typedef enum { FS_ENDS_ON_TIME, FS_HAS_ENDED, FS_NEVER_ENDS } fs_assumed_end;

typedef struct {
    const fs_amounts *classes;
    const int64_t *free; /* at present, one per class */
    fs_times times;
    double last_end; /* running spans that end later are taken never to end */

    /* These get a span's owner. Without them, every span counts as it was added. */
    fs_assumed_end (*end_of)(const void *owner, const void *context);
    bool (*counts)(const void *owner, const void *context); /* for spans that are not running */
    const void *context;
} fs_planner_question;

/* It lasts as long as the arena. The other calls take NULL as an empty planner that stays so. */
fs_planner *fs_planner_create(fs_planner_space *space);

/* An owner has one span at most. Removing one that is not there does nothing. */
void fs_planner_add(fs_planner *planner, const fs_planner_span *span);
void fs_planner_remove(fs_planner *planner, const void *owner);

/* The same for a running span, whose end may be infinite. To remove one, give its end or any later
 * time. */
void fs_planner_add_running(fs_planner *planner, const void *owner, const fs_amounts *amounts,
                            double end);
void fs_planner_remove_running(fs_planner *planner, const void *owner, double end);

/* Removes every span that is not running. */
void fs_planner_clear(fs_planner *planner);

/* Stores in `least`, per class, the least that is free at any moment of the question's windows. It
 * is below 0 where more is promised than there is. */
void fs_planner_available(const fs_planner *planner, const fs_planner_question *question,
                          int64_t *least);

/* The first time, from the question's `from` to `latest`, from which `need` is free for as long as
 * the question's first window lasts. Infinity if there is none. */
double fs_planner_earliest(const fs_planner *planner, const fs_planner_question *question,
                           const int64_t *need, double latest);

/* Writes a line for each moment of the question's first window at which what is free changes, such
 * as "3600: MEMORY_MB 2048, VCPU 4". It stops before a line that would not fit in `size` bytes. */
void fs_planner_dump(const fs_planner *planner, const fs_planner_question *question, char *text,
                     size_t size);

#endif
