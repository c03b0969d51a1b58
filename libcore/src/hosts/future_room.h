/* What one host will have free over a time. This says which servers and claims count, and the
 * host's planner does the sums. */
#ifndef FS_HOSTS_FUTURE_ROOM_H
#define FS_HOSTS_FUTURE_ROOM_H

#include "cloud/claims.h"

/* Which servers are taken to have gone. */
typedef enum { FS_NONE_GONE, FS_ENDED_GONE, FS_PREEMPTIBLE_GONE, FS_ALL_GONE } fs_gone;

typedef struct {
    const fs_amounts *size; /* of one server */
    fs_times times;
    fs_gone gone;
    unsigned ignored;      /* kinds of claim */
    const fs_run *staying; /* a server that is taken to have no end, or NULL */

    /* The claim that asks, or NULL. A reservation may use the room that it holds. A booking asks
     * for room besides its own. */
    const fs_claim *claim;
    bool overtakes; /* it may take the room of the later reservations that it binds */
} fs_room_question;

/* The question for a claim's own size and windows. */
fs_room_question fs_room_for(const fs_claim *claim, fs_gone gone, unsigned ignored);

/* How many servers the host has room for throughout the question's times. */
int64_t fs_room_slots(const fs_host *host, const fs_room_question *question);

/* The first time, from the question's `from` to `latest`, from which so many have room for as long
 * as its first window lasts. Infinity if there is none. */
double fs_room_earliest(const fs_host *host, const fs_room_question *question, int64_t servers,
                        double latest);

/* Works out what is spare: for one holding, for each claim on a host, and for each claim on the
 * hosts of one whose times or amounts have changed. */
void fs_holding_recount(fs_holding *holding);
void fs_host_recount(const fs_host *host);
void fs_claim_recount(fs_claim *claim);

/* Gives up the claim's room, and works out what is then spare on its hosts. */
void fs_claim_let_go(fs_claim *claim);

/* How many such servers, starting now, the claims on the host leave room for. `own` and claims of
 * the `ignored` kinds do not count. A server with a booking has room only there. */
int64_t fs_holdings_slots(const fs_host *host, const fs_run *run, const fs_claim *own,
                          unsigned ignored);

#endif
