/* A `room` has
 *
 *   from, until   on the clock of the reservation's `age`, or in Unix time for a booking
 *   clears_from   when it stops taking preemptible servers
 *   hosts         for each, a list: the servers that it is held for; what is spare of each class of
 *                 their size, in the order of the names; and in an open window, what is left of it
 *   total         what is spare of each class in the pool's total, where that can bind; and for a
 *                 reservation, what it leaves of the idle guarantees of its `group`
 *   pool, each    the pool and the classes, if it is what a drain takes out of a total
 *   scope         the only group that a reservation binds, and with `scope_user` the only user
 *
 * jansson's *_new functions and the format "o" take their argument also when they fail, and accept
 * NULL. */
#include "report/spans.h"

#include "base/sorted.h"
#include "cloud/savings.h"
#include "report/explain.h"
#include "report/moves.h"
#include "round/booking_rules.h"
#include "round/bookings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_IN_THE_WAY 100
#define MAX_CLEARING 1000

static json_t *unless_failed(json_t *value, bool ok)
{
    if (ok)
        return value;
    json_decref(value);
    return NULL;
}

static bool append_amounts(json_t *list, const int64_t *amounts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(
                list, json_integer(FS_MIN(FS_MAX(amounts[i], 0), (int64_t)FS_MAX_AMOUNT))))
            return false;
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorts the names, and lists the first `most`. */
static json_t *write_names(const char **names, size_t count, size_t most)
{
    json_t *list = names ? json_array() : NULL;
    bool ok = list != NULL;
    if (ok)
        qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; ok && i < FS_MIN(count, most); i++)
        ok = !json_array_append_new(list, json_string(names[i]));
    return unless_failed(list, ok);
}

static json_t *write_hosts(const fs_span *span)
{
    size_t count = 0;
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span)
        count++;
    const char **names = FS_NEW(span->cloud->arena, const char *, count);
    count = 0;
    for (const fs_host_span *it = span->host_spans; it && names; it = it->next_of_span)
        names[count++] = it->host->facts->name;
    return write_names(names, count, count);
}

static bool set_time(json_t *object, const char *key, double time)
{
    return isinf(time) || !json_object_set_new(object, key, json_real(time));
}

static json_t *write_room(const fs_span *span, bool is_open)
{
    size_t items = span->size->count;
    json_t *room = json_pack("{s:{}}", "hosts");
    bool ok = room && (!is_open || !json_object_set_new(room, "open", json_true()));
    for (const fs_host_span *it = span->host_spans; ok && it; it = it->next_of_span) {
        json_t *list = json_array();
        ok = !json_object_set_new(json_object_get(room, "hosts"), it->host->facts->name, list) &&
             append_amounts(list, &it->servers, 1) && append_amounts(list, it->spare, items) &&
             append_amounts(list, it->held, is_open ? items : 0);
    }
    if (ok && span->scope)
        ok = !json_object_set_new(room, "scope", json_string(span->scope->group->name)) &&
             (!span->scope_user ||
              !json_object_set_new(room, "scope_user", json_string(span->scope_user->name)));
    if (ok && span->has_total)
        ok = !json_object_set_new(room, "total", json_array()) &&
             append_amounts(json_object_get(room, "total"), span->total_spare, items) &&
             append_amounts(json_object_get(room, "total"), span->guarantee_spare,
                            span->leaf ? items : 0) &&
             (!span->leaf ||
              !json_object_set_new(room, "group", json_string(span->leaf->group->name)));
    return unless_failed(room, ok);
}

static bool add_turns(const fs_pool *pool, json_t *entry)
{
    json_t *tried = json_object_get(entry, "tried");
    bool ok = !pool->had_turn || !json_object_set_new(entry, "had_turn", json_array());
    for (const fs_turn *turn = pool->had_turn; ok && turn; turn = turn->next)
        ok = !json_array_append_new(json_object_get(entry, "had_turn"),
                                    json_string(turn->request->facts->spec.id));
    for (size_t place = 0; ok && pool->has_tried_hosts && place < pool->own.count; place++)
        if (fs_pool_host(pool, place)->history)
            ok = !json_array_append_new(tried, json_string(fs_pool_host(pool, place)->facts->name));
    return ok;
}

/* What the next round needs to go on with it. The times are on the clock of its `age`. */
static json_t *write_waits(const fs_reservation *it, size_t place)
{
    const fs_request *request = it->request->facts;
    json_t *waits =
        json_pack("{s:I, s:b, s:b, s:f, s:f, s:f, s:f, s:f, s:s, s:s*}", "place", (json_int_t)place,
                  "promoted", request->promoted, "reclaims", it->only != NULL, "gained",
                  it->gained_at - it->made_at, "turn", it->turn, "at", it->idle_at - it->made_at,
                  "idle", fmax(it->idle, 0), "idled", it->idled, "project", request->spec.project,
                  "user", *request->spec.user ? request->spec.user : NULL);
    /* A user who chooses half the usual wait or less has cancelled, in effect. */
    bool is_usual = request->max_wait && 2 * request->max_wait > it->span.cloud->snapshot->max_wait;
    double gives_up = it->request->since + (double)request->max_wait - it->made_at;
    return unless_failed(waits,
                         waits && set_time(waits, "gives_up", is_usual ? gives_up : INFINITY));
}

static json_t *write_reservation(const fs_reservation *reservation, size_t place)
{
    const fs_span *span = &reservation->span;
    const fs_pool *pool = span->pool;
    double now = pool->cloud->now;
    double from = span->has_no_date ? INFINITY : fmin(span->from, reservation->due_at);
    json_t *entry =
        json_pack("{s:s, s:s, s:f, s:o, s:[], s:o, s:s*, s:o, s:o}", "for",
                  reservation->request->facts->spec.id, "pool", pool->policy->name, "age",
                  now - reservation->made_at, "hosts", write_hosts(span), "tried", "starts_in",
                  span->has_no_date ? json_null() : json_integer(llround(span->from - now)),
                  "binds", span->scope ? span->scope->group->name : NULL, "room",
                  write_room(span, false), "waits", write_waits(reservation, place));
    json_t *room = json_object_get(entry, "room");
    return unless_failed(
        entry, room && !json_object_set_new(room, "each", fs_explain_size(span->size, 1)) &&
                   set_time(room, "from", from - reservation->made_at) &&
                   (place || add_turns(pool, entry)));
}

json_t *fs_reservations_write(const fs_cloud *cloud, bool of_users)
{
    json_t *list = json_array();
    bool ok = list != NULL;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        size_t place = 0;
        for (const fs_reservation *it = NULL;
             ok && (it = fs_reservation_next(&cloud->pools[p], it)); place++)
            if ((it->span.scope_user != NULL) == of_users)
                ok = !json_array_append_new(list, write_reservation(it, place));
    }
    return unless_failed(list, ok);
}

static bool append_window(json_t *rooms, const fs_span *span, double from)
{
    const fs_cloud *cloud = span->cloud;
    if (isinf(span->from))
        return true;
    from += cloud->epoch;
    double clears_from = from - cloud->snapshot->preemption_notice - cloud->snapshot->shelve_takes;
    json_t *room = write_room(span, span == &span->booking->open);
    return !json_array_append_new(rooms, room) &&
           (span->kind != FS_LOSS ||
            (!json_object_set_new(room, "pool", json_string(span->pool->policy->name)) &&
             !json_object_set_new(room, "each", fs_explain_size(span->size, 1)))) &&
           set_time(room, "from", round(from)) &&
           set_time(room, "until", round(from) + (double)span->booking->facts->schedule.length) &&
           set_time(room, "clears_from", span->admits_preemptible ? clears_from : INFINITY);
}

static bool add_extras(const fs_booking_state *booking, json_t *entry)
{
    bool ok = !booking->extras || !json_object_set_new(entry, "more_room", json_array());
    for (const fs_span *span = booking->extras; ok && span; span = span->next_extra) {
        double from = span->until - fs_span_lag(span) - (double)booking->facts->schedule.length;
        ok = append_window(json_object_get(entry, "more_room"), span, from);
    }
    return ok;
}

static bool add_clearing(const fs_booking_state *booking, json_t *entry)
{
    return booking->facts->clear == FS_LEAVES ||
           !json_object_set_new(entry, "clearing", fs_clearing_write(booking, MAX_CLEARING));
}

json_t *fs_booking_in_the_way(const fs_booking_state *booking, size_t most)
{
    const fs_span *span = fs_booking_span(booking);
    size_t count = 0;
    for (const fs_host_span *it = span->host_spans; it && booking->is_at_risk;
         it = it->next_of_span)
        count += (size_t)it->host->servers;
    const char **ids = FS_NEW(span->cloud->arena, const char *, count);
    count = 0;
    for (const fs_host_span *it = span->host_spans; it && ids && booking->is_at_risk;
         it = it->next_of_span)
        for (const fs_run *run = it->host->runs; run; run = run->next)
            if (fs_is_in_the_way(it, run))
                ids[count++] = run->spec->id;
    return write_names(ids, count, most);
}

json_t *fs_booking_write(const fs_cloud *cloud, const fs_booking_state *booking)
{
    const fs_booking *facts = booking->facts;
    const char *state = booking->is_released ? "released" : "open";
    json_t *entry = json_pack(
        "{s:s, s:s?, s:s?, s:s?, s:I, s:o, s:s, s:I, s:I, s:s, s:o, s:b, s:I, s:o, s:b, s:o, s:I, "
        "s:[]}",
        "id", booking->id, "pool", booking->pool ? booking->pool->policy->name : NULL, "group",
        facts->group, "user", facts->user, "count", (json_int_t)(booking->pool ? facts->count : 0),
        "resources", fs_explain_size(&booking->size, 1), "at_end", fs_at_end_name(facts->at_end),
        "from", (json_int_t)llround(cloud->epoch + booking->from), "until",
        (json_int_t)llround(cloud->epoch + booking->until), "state",
        booking->is_open ? state : "waiting", "hosts", write_hosts(fs_booking_span(booking)),
        "at_risk", booking->is_at_risk, "missing", (json_int_t)booking->missing, "in_the_way",
        fs_booking_in_the_way(booking, MAX_IN_THE_WAY), "in_use", booking->is_in_use, "last_used",
        isinf(booking->last_used) ? json_null()
                                  : json_integer((json_int_t)(cloud->epoch + booking->last_used)),
        "cost", (json_int_t)fs_booking_cost(booking), "room");
    json_t *rooms = json_object_get(entry, "room");
    return unless_failed(entry, rooms && append_window(rooms, &booking->open, booking->from) &&
                                    append_window(rooms, &booking->next, booking->next.from) &&
                                    add_extras(booking, entry) && add_clearing(booking, entry));
}

static json_t *write_saving(const fs_cloud *cloud, const fs_saving *it)
{
    static const char *const unders[] = {"limit", "user_limit", "group_cap", "user_cap"};
    json_t *entry = json_pack(
        "{s:s, s:s, s:s, s:s*, s:s*, s:o, s:f}", "for", it->request->facts->spec.id, "pool",
        it->pool->policy->name, "under", unders[it->under], "group", *it->group ? it->group : NULL,
        "user", *it->user ? it->user : NULL, "resources", fs_explain_size(it->resources, it->count),
        "cost", fmin((double)it->cost / FS_MILLION, FS_MAX_CREDITS));
    return unless_failed(entry,
                         entry && set_time(entry, "reserved_from",
                                           it->is_reserved ? it->from - cloud->now : INFINITY));
}

json_t *fs_carried_write(const fs_cloud *cloud)
{
    json_t *carried = json_pack("{s:i, s:[], s:{}, s:{}, s:o}", "age", 0, "held_back", "rests",
                                "emptied", "reservations", fs_reservations_write(cloud, true));
    bool ok = carried && (!cloud->moves ||
                          !json_object_set_new(carried, "move_hosts", fs_move_hosts_write(cloud)));
    for (const fs_saving *it = cloud->savings; ok && it; it = it->next_in_cloud)
        ok = !json_array_append_new(json_object_get(carried, "held_back"), write_saving(cloud, it));
    for (const fs_pool *pool = cloud->pools; ok && pool < cloud->pools + cloud->policy->pool_count;
         pool++)
        ok = set_time(json_object_get(carried, "rests"), pool->policy->name,
                      pool->rests_until > cloud->now ? pool->rests_until - cloud->now : INFINITY) &&
             set_time(json_object_get(carried, "emptied"), pool->policy->name,
                      cloud->now - pool->emptied_for);
    return unless_failed(carried, ok);
}
