/* The requests that have room kept in one pool. They share their victims: one server's room may
 * serve several requests, and each victim is listed under one that may take it.
 *
 * Their preemptions are worked out on the pool as it will be, with the victims taken and the
 * requests placed. Unless it says otherwise, each function here expects and leaves that state. A
 * lack of memory shows in the arenas. */
#ifndef FS_ROUND_KEPT_H
#define FS_ROUND_KEPT_H

#include "round/state.h"

typedef struct fs_kept {
    fs_round *round;
    fs_pool *pool;
    size_t count;
    fs_request_state **requests;
    fs_preemptible **scratch; /* room for three times the pool's preemptible servers */
    size_t first_new;  /* preemptible servers from this `number` on have started in this round */
    double *term_ends; /* of the victims, in their order, while they end with their notice */
    struct fs_growth *growth; /* held on the hosts until the preemptions are resumed */
    bool has_claimant; /* a request that has been passed over waits for what the victims leave */
    bool needs_review; /* reserved room in the pool has been let go since the last review */
} fs_kept;

/* The pool's list, which is long enough for every waiting request. NULL for lack of memory. */
fs_kept *fs_kept_of(fs_round *round, fs_pool *pool);

/* Places a request on the hosts that it had, if they and the pool have room. A reservation on them
 * is newer, so it does not count. */
bool fs_kept_try_hosts(fs_request_state *request);

/* The same without regard to guaranteed devices, which can be judged only once all are placed. */
bool fs_kept_try_room(fs_request_state *request);

/* Places a request on the best hosts, if the pool admits it. */
bool fs_kept_try_anywhere(fs_pool *pool, fs_request_state *request);

/* These three move between the pool as it is and the pool as it will be. */
void fs_kept_set_victims_taken(const fs_kept *kept, bool taken);
void fs_kept_unplace(const fs_kept *kept);
void fs_kept_place(const fs_kept *kept);

/* Works out anew what is spare for the spans in the pool's total. Taking a victim only adjusts that
 * by what the victim frees today, and by a span's date it may free more or less. */
void fs_kept_recount(const fs_kept *kept);

/* The same on the requests' hosts too, and without the requests. A count that is made while a
 * request is placed takes it to have no end. */
void fs_kept_unplace_and_recount(const fs_kept *kept);

/* While victims and requests are both counted, a plan for a later time must count only the
 * requests. So the victims end with their notice, and get their own ends back before any can be
 * spared. */
void fs_kept_shorten_ends(fs_kept *kept);
void fs_kept_restore_ends(fs_kept *kept);

/* Whether each request would be admitted on its hosts if it came last. */
bool fs_kept_all_fit(const fs_kept *kept);

/* A request that would lose its room if others were cancelled, or NULL. It looks only while the
 * round has effort left for preemption. */
fs_request_state *fs_kept_find_dependent(const fs_kept *kept);

/* The last request that may not take one of its victims, or NULL. The pool as it will be stays the
 * same while victims leave and requests start, and so does this answer. */
fs_request_state *fs_kept_find_unfair(const fs_kept *kept);

/* Spares victims until all that are left are needed. Requests move to other hosts if that helps. */
void fs_kept_spare_victims(const fs_kept *kept);

/* Starts the requests that have no victim and fit on their hosts today, and drops them from the
 * list. It expects and leaves the pool as it is today: no victim taken and no request placed. */
void fs_kept_start_ready(fs_kept *kept);

/* Puts the victims back, and starts the requests without victims that fit today on any hosts. The
 * other requests stay placed. Returns whether any has started. */
bool fs_kept_start_any(fs_kept *kept);

/* Without victims, the requests have nothing to wait for, and go back to the queue. */
bool fs_kept_has_victims(const fs_kept *kept);

/* Records the start of a request that has been placed, and drops it from the list. */
void fs_kept_started(fs_kept *kept, fs_request_state *request);
void fs_kept_drop(fs_kept *kept, const fs_request_state *request);

#endif
