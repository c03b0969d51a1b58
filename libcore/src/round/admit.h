/* Whether a request may enter a pool, and which pool it prefers. The round, the filter and the
 * simulator all decide with this. Call fs_group_user_open() for the pool first. */
#ifndef FS_ROUND_ADMIT_H
#define FS_ROUND_ADMIT_H

#include "hosts/place.h"

/* When several pools say no, the first cause in this order is the one to report. Of those about
 * room, the first leaves the request closest to starting. */
typedef enum {
    FS_ADMITTED,
    FS_TOO_EARLY, /* its not_before has not come */
    FS_OVER_LIMIT,
    FS_OVER_CAP,
    FS_OVER_BUDGET,
    FS_TOO_LONG,
    FS_PAUSED,
    FS_BOOKED,
    FS_RESERVED,
    FS_NO_ROOM,
    FS_GUARANTEED_TO_OTHERS,
    FS_POOL_EMPTY, /* one of its aggregates has no hosts just now */
    FS_NO_ACCESS,
    FS_NO_HOSTS, /* the request's hint or hosts rule the pool out */
} fs_cause;

typedef struct fs_verdict {
    fs_cause cause;
    fs_when when;
    const fs_pool *pool;
    const fs_group_usage *usage;      /* whose limit or access */
    const fs_user_usage *limited;     /* if it is the limit for each user */
    const fs_amount *need;            /* in which class */
    const fs_credit_balance *balance; /* whose credits */
    double would_use;                 /* of them with the request, in millionths */
    bool is_for_devices;              /* the room on the hosts is kept beside guaranteed devices */
    bool is_saved_for_another;        /* the rest of the limit or cap is saved for another */
    bool is_owed;                     /* the limit blocks room that is guaranteed to the request */
    double booked_until;  /* for FS_BOOKED, if it has been worked out: the end of the window, */
    int64_t longest_term; /* and the term that would start now, or 0 */
    bool is_shortened;    /* it is admitted, but not for its whole term */
} fs_verdict;

/* Access, limits, credits and room. With FS_EVER, any cause proves the request hopeless in this
 * pool. With FS_OFFERED, only headroom and idle guarantees can contradict Nova about the pool's
 * room. Room on hosts that is reserved or booked counts as no room. */
fs_verdict fs_admit_pool(fs_pool *pool, const fs_request_state *request, fs_when when);

/* The same, but a request is also admitted if it fits with the least term that it would take. */
fs_verdict fs_admit_shortened(fs_pool *pool, const fs_request_state *request, fs_when when);

/* The longest term, in whole `steps` of seconds from `least` on and below `most`, with which the
 * pool admits the request. It must be admitted with `least`. */
int64_t fs_admit_longest(fs_pool *pool, const fs_request_state *request, fs_when when,
                         int64_t least, int64_t most, int64_t step);

/* Whether the pool admits the request with a term of this many seconds. */
bool fs_admit_for(fs_pool *pool, const fs_request_state *request, fs_when when, int64_t length);

/* For a request that fs_admit_shortened() admits: sets its `length`, if it cannot have its whole
 * term. */
void fs_admit_fit_term(fs_pool *pool, fs_request_state *request, fs_when when);

/* Whether fs_admit_pool() finds no cause with FS_EVER. This is quicker. */
bool fs_admit_has_hope(fs_pool *pool, const fs_request_state *request);

/* Turns FS_NO_ROOM into FS_RESERVED or FS_BOOKED where only such room is in the way. */
fs_verdict fs_verdict_refine(fs_verdict verdict, const fs_request_state *request);

/* The cause, if the request would take room that a span holds in the pool's total. */
fs_cause fs_admit_beside_spans(fs_pool *pool, const fs_request_state *request);

/* fs_admit_pool() as of now, without looking at single hosts or at spans. */
fs_verdict fs_admit_totals(const fs_pool *pool, const fs_request_state *request);

/* Whether the pool's totals or a limit leave too little of this class. */
bool fs_admit_is_short(const fs_pool *pool, const fs_request_state *request, const fs_amount *need);

/* Whether room is all that the request lacks: in the pool, or under a limit that keeps it from its
 * guarantee. */
bool fs_lacks_room(const fs_verdict *verdict);

/* For a pool with an aggregate that has no hosts: FS_POOL_EMPTY if the request could enter it once
 * they return. Otherwise FS_NO_VERDICT. It opens the records that it needs. */
fs_verdict fs_admit_empty_pool(fs_pool *pool, const fs_request_state *request);

/* Keeps in `kept` the refusal to report. Start it at FS_NO_VERDICT. */
void fs_verdict_keep(fs_verdict *kept, fs_verdict verdict);
#define FS_NO_VERDICT ((fs_verdict){.cause = FS_NO_HOSTS})

/* Whether the request would rather be in `a` than in `b`. */
bool fs_prefers_pool(const fs_request_state *request, const fs_pool *a, const fs_pool *b);

/* The request's first choice among the pools that admit it, or NULL with the refusal to report.
 * Those that give it its whole term come first. Pools for which fs_group_user_open() was not called
 * are left out. */
fs_pool *fs_admit_best(fs_cloud *cloud, const fs_request_state *request, fs_when when,
                       fs_verdict *refusal);

#endif
