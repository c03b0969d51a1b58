/* Which hosts hold the room of one span of a booking. What is spare beside it is left for the
 * caller to work out again. A lack of memory shows in the arenas. */
#ifndef FS_ROUND_BOOKING_HOSTS_H
#define FS_ROUND_BOOKING_HOSTS_H

#include "hosts/future_room.h"

/* The booking's first span that holds room, or else the one for its windows to come. */
const fs_span *fs_booking_span(const fs_booking_state *booking);

/* The hosts that it may use. Some may be in other pools. */
const fs_host_set *fs_booking_hosts(const fs_booking_state *booking);

/* Holds the room that the holder's servers are in, rounded up to whole booked servers. `held` is
 * what they leave of that. */
void fs_booking_hold_used(fs_span *span);

/* These two hold as much of what is missing as is sure, on the hosts that the booking had or on the
 * best ones. Spans of the `ignored` kinds do not count. */
void fs_booking_hold_as_before(fs_span *span, unsigned ignored);
void fs_booking_hold_elsewhere(fs_span *span, unsigned ignored);

/* Holds the rest on the hosts that are closest to fitting, so that nothing new gets in the way. */
void fs_booking_hold_unsure(fs_span *span);

/* Notes its hosts, for fs_booking_hold_as_before(). */
void fs_booking_remember(fs_booking_state *it);

/* How well a host with this many slots suits the question's span. Lower is better. */
double fs_booking_rank(const fs_room_question *question, const fs_host *host, int64_t slots);

/* How many of the span's servers would cover the most that another booking has on the host. Its kin
 * are the bookings under the same top-level group. */
int64_t fs_booked_on(const fs_host *host, const fs_span *span, bool only_kin);

/* The hosts that a span had before it was lifted off them. */
typedef struct {
    fs_span *span;
    size_t count;
    fs_host_span_facts *places;
} fs_lifted;

/* Gives up the room that none of the holder's servers is in. */
fs_lifted fs_booking_lift(fs_span *span, fs_arena *scratch);

/* Holds that room again in place of any other, but for one host, which may be NULL. */
void fs_booking_put_back(const fs_lifted *lifted, const fs_host *but_for);

/* Works out what is spare on the span's former and present hosts. */
void fs_lifted_recount(const fs_lifted *lifted);

#endif
