#include "round/make_way.h"

#include "base/sorted.h"
#include "cloud/savings.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"
#include "hosts/place.h"
#include "hosts/span_totals.h"
#include "round/admit.h"
#include "round/booked_bounds.h"
#include "round/booking_hosts.h"

#include <stdlib.h>

/* Each try searches the pool's hosts, and most fail. So a round makes only a few that do. */
#define MAX_FAILURES 16
/* Bookings that may share the room which one server needs. */
#define MAX_IN_THE_WAY 16

typedef struct {
    fs_round *round;
    fs_request_state *request;
    size_t stuck_count;
    const fs_span *stuck[MAX_FAILURES]; /* have found no other room */
} attempt;

static bool is_short(const fs_host_span *host_span, const fs_run *run)
{
    const fs_amounts *size = host_span->span->size;
    for (size_t i = 0; host_span->span->kind == FS_BOOKING && i < size->count; i++)
        if (host_span->spare[i] < 0 && fs_amounts_get(&run->spec->resources, size->items[i].class))
            return fs_span_meets(host_span->span, run);
    return false;
}

static bool can_move(const attempt *it, const fs_span *span)
{
    for (size_t i = 0; i < it->stuck_count; i++)
        if (it->stuck[i] == span)
            return false;
    return !span->is_detour && !span->takes_detours && !span->booking->is_at_risk;
}

/* Whether the span has room on other hosts, at least for one server. This spares most tries. */
static bool has_other_room(const fs_span *span, const fs_host *host)
{
    const fs_host_set *set = fs_booking_hosts(span->booking);
    fs_room_question question = fs_room_for(span, FS_ENDED_GONE, 0);
    span->cloud->effort += (int64_t)set->count / 4;
    for (size_t i = 0; i < set->count; i++) {
        const fs_host *other = &span->cloud->hosts[set->hosts[i]];
        if (other != host && other->pool == span->pool && fs_room_slots(other, &question))
            return true;
    }
    return false;
}

/* Lists the spans that lack room now that the server is on the host. Returns their number, or 0 if
 * one of them cannot move. */
static size_t list_in_the_way(attempt *it, const fs_run *run, fs_lifted *spans)
{
    size_t count = 0;
    for (const fs_host_span *each = run->host->host_spans; each; each = each->next_on_host) {
        if (!is_short(each, run))
            continue;
        if (count == MAX_IN_THE_WAY || !can_move(it, each->span))
            return 0;
        if (!has_other_room(each->span, run->host)) {
            it->stuck[it->stuck_count++] = each->span;
            it->round->ways_refused++;
            return 0;
        }
        spans[count++].span = each->span;
    }
    return count;
}

/* Whether the span has moved to room for which a server would have to be preempted. */
static bool needs_victims(const fs_lifted *before)
{
    const fs_span *span = before->span;
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span) {
        int64_t servers = it->servers;
        for (size_t i = 0; i < before->count; i++)
            if (&span->cloud->hosts[before->places[i].host] == it->host)
                servers -= before->places[i].servers;
        if (servers > 0 && it->host->preemptibles && fs_room_is_short(it))
            return true;
    }
    return false;
}

/* Puts the request's next server on the host, and the bookings in its way on others. */
static bool take_booked(attempt *it, fs_host *host)
{
    fs_request_state *request = it->request;
    fs_lifted spans[MAX_IN_THE_WAY];
    double overbooked[MAX_IN_THE_WAY];
    if (!fs_host_take(host, request))
        return false;
    fs_run run = fs_request_placed_run(request, request->facts->count - request->missing - 1);
    size_t count = list_in_the_way(it, &run, spans);
    for (size_t i = 0; i < count; i++)
        overbooked[i] = fs_overbooking_of(spans[i].span->booking).part;
    for (size_t i = 0; i < count; i++) {
        spans[i] = fs_booking_lift(spans[i].span, it->round->arena);
        fs_booking_put_back(&spans[i], host);
    }
    bool has_moved = count > 0;
    for (size_t i = 0; has_moved && i < count; i++) {
        fs_booking_hold_elsewhere(spans[i].span, 0);
        has_moved = !fs_span_missing(spans[i].span) && !needs_victims(&spans[i]);
    }
    for (size_t i = 0; has_moved && i < count; i++)
        has_moved = fs_overbooking_of(spans[i].span->booking).part <= overbooked[i];
    for (size_t i = 0; !has_moved && i < count; i++)
        fs_booking_put_back(&spans[i], NULL);
    for (size_t i = 0; i < count; i++) {
        fs_lifted_recount(&spans[i]);
        fs_booking_remember(spans[i].span->booking);
    }
    it->round->ways_refused += count && !has_moved;
    if (!has_moved)
        fs_host_give_back(request);
    return has_moved;
}

static bool has_slot(const fs_host *host, const fs_request_state *request, fs_when when)
{
    fs_server_group_load_counts(request->server_group);
    return request->missing && fs_host_slots(host, request, when);
}

static bool make_way_for(fs_round *round, fs_pool *pool, fs_request_state *request)
{
    attempt it = {round, request, .stuck_count = 0};
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    for (fs_host *host; request->facts->count > 1 && (host = fs_scan_next(&scan));)
        while (has_slot(host, request, FS_NOW) && fs_host_take(host, request))
            continue;
    scan = fs_scan_begin(pool, request, true);
    for (fs_host *host; request->missing && (host = fs_scan_next(&scan));)
        while (round->ways_refused < MAX_FAILURES && has_slot(host, request, FS_MOVED_AWAY) &&
               (has_slot(host, request, FS_NOW) ? fs_host_take(host, request)
                                                : take_booked(&it, host)))
            continue;
    bool has_room = !request->missing;
    fs_hosts_unplace(request);
    has_room = has_room && !fs_admit_pool(pool, request, FS_NOW).cause;
    round->ways_refused += !has_room;
    return has_room;
}

static bool lacks_only_booked_room(fs_pool *pool, const fs_request_state *request)
{
    return fs_queues_has(pool, request) && !fs_admit_totals(pool, request).cause &&
           !fs_admit_beside_spans(pool, request) && !fs_hosts_fit(pool, request, FS_NOW) &&
           fs_hosts_fit(pool, request, FS_MOVED_AWAY);
}

static int compare_waits(const void *left, const void *right)
{
    return fs_compare_waits(*(fs_request_state *const *)left, *(fs_request_state *const *)right);
}

/* One request stands for each kind: the one that has waited longest of those that only lack room.
 */
static size_t list_requests(const fs_round *round, fs_pool *pool, fs_request_state **requests)
{
    const fs_lines *lines = &round->queues->lines;
    size_t count = lines->kind_count;
    for (size_t i = 0; i < lines->user_count; i++)
        for (const fs_line *line = lines->users[i]->lines; line; line = line->next) {
            fs_request_state **slot = &requests[line->kind ? line->kind->slot : count];
            if ((*slot && fs_compare_waits(*slot, line->first) < 0) ||
                !fs_queues_has(pool, line->first) || fs_admit_totals(pool, line->first).cause)
                continue;
            *slot = line->first;
            count += !line->kind;
        }
    size_t listed = 0;
    for (size_t i = 0; i < count; i++)
        if (requests[i])
            requests[listed++] = requests[i];
    qsort(requests, listed, sizeof *requests, compare_waits);
    pool->cloud->effort += (int64_t)count;
    return listed;
}

static bool has_bookings(const fs_pool *pool)
{
    const fs_span *span = pool->spans;
    while (span && span->kind != FS_BOOKING)
        span = span->next;
    return span != NULL;
}

bool fs_bookings_make_way(fs_round *round)
{
    const fs_cloud *cloud = round->cloud;
    const fs_lines *lines = &round->queues->lines;
    for (fs_pool *pool = cloud->pools;
         cloud->booking_count && pool < cloud->pools + cloud->policy->pool_count; pool++) {
        fs_request_state **requests =
            lines->request_count && round->ways_refused < MAX_FAILURES && has_bookings(pool)
                ? FS_NEW(round->arena, fs_request_state *, lines->kind_count + lines->kindless + 1)
                : NULL;
        size_t count = requests ? list_requests(round, pool, requests) : 0;
        for (size_t i = 0; i < count && round->ways_refused < MAX_FAILURES; i++)
            if (lacks_only_booked_room(pool, requests[i]) && make_way_for(round, pool, requests[i]))
                return true;
    }
    return false;
}
