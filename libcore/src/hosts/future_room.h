/* What one host will have free over a time. This says which servers and spans count, and the
 * host's planner does the sums. */
#ifndef FS_HOSTS_FUTURE_ROOM_H
#define FS_HOSTS_FUTURE_ROOM_H

#include "cloud/spans.h"

/* Which servers are taken to have gone. */
typedef enum { FS_NONE_GONE, FS_ENDED_GONE, FS_PREEMPTIBLE_GONE, FS_ALL_GONE } fs_gone;

typedef struct {
    const fs_amounts *size; /* of one server */
    fs_times times;
    fs_gone gone;
    unsigned ignored;      /* kinds of span */
    const fs_run *staying; /* a server that is taken to have no end, or NULL */

    /* The span that asks, or NULL. A reservation may use the room that it holds. A booking asks
     * for room besides its own. */
    const fs_span *span;
    bool after_moves; /* the room that moves are to give back counts as free */
    bool is_trial;    /* servers on the host may be marked as vacating, with no move planned */
    bool overtakes;   /* it may take the room of the later reservations that it binds */
} fs_room_question;

/* The question for a span's own size and windows. */
fs_room_question fs_room_for(const fs_span *span, fs_gone gone, unsigned ignored);

/* How many servers the host has room for throughout the question's times. */
int64_t fs_room_slots(const fs_host *host, const fs_room_question *question);

/* Whether a booking lacks some of the room that it holds on a host, if nothing is preempted. */
bool fs_room_is_short(const fs_host_span *host_span);

/* The first time, from the question's `from` to `latest`, from which so many have room for as long
 * as its first window lasts. Infinity if there is none. */
double fs_room_earliest(const fs_host *host, const fs_room_question *question, int64_t servers,
                        double latest);

/* Works out what is spare for a span on one host. */
void fs_host_span_recount(fs_host_span *host_span);

/* The same for all spans on the host. */
void fs_host_recount(const fs_host *host);

/* The same for all spans on the hosts of one whose times or amounts have changed. */
void fs_span_recount(fs_span *span);

/* Gives up the span's room, and works out what is then spare on its hosts. */
void fs_span_let_go(fs_span *span);

/* Whether the span leaves no room for one more such server, starting now. */
bool fs_host_span_blocks(const fs_host_span *host_span, const fs_run *run);

/* How many such servers, starting now, the spans on the host leave room for. `own` and spans of
 * the `ignored` kinds do not count. A server with a booking has room only there. */
int64_t fs_host_spans_slots(const fs_host *host, const fs_run *run, const fs_span *own,
                            unsigned ignored);

#endif
