#include "round/booked_bounds.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/terms.h"

#include <math.h>

/* High-memory flavors have up to about so many times the memory per core that their hosts have. */
#define LOPSIDED 4

bool fs_is_members_booking(const fs_booking_state *it, const fs_pool *pool, size_t group)
{
    const fs_policy *policy = pool->cloud->policy;
    const fs_group *at = it->user && it->pool == pool && !isinf(it->from)
                             ? fs_owners_group(&pool->cloud->owners, it->group)
                             : NULL;
    if (at && it->group == group)
        return true;
    while (at && at->parent && (size_t)(at->parent - policy->groups) != group)
        at = at->parent;
    return at && at->parent;
}

/* A class that may_book leaves out follows the smallest part of the pool that it gives in any
 * other. Flavors are not shaped like hosts, so that part is stretched, to one host's worth at
 * least. It is never stretched past half of the pool. */
int64_t fs_most_bookable(const fs_pool *pool, const fs_quantities *named, size_t class)
{
    const fs_quantity *own = fs_quantities_get(named, class);
    if (own || !named->count)
        return own ? fs_quantity_ceil(own, pool->capacity[class]) : FS_UNLIMITED;
    double part = INFINITY;
    for (const fs_quantity *it = named->items; it < named->items + named->count; it++) {
        int64_t whole = pool->capacity[it->class];
        if (whole && it->value)
            part = fmin(part, fmin((double)fs_quantity_ceil(it, whole) / (double)whole, 1));
    }
    if (isinf(part))
        return 0;
    double stretched = fmax(LOPSIDED * part, 1 / (double)FS_MAX(pool->own.count, 1));
    return (int64_t)ceil(fmax(part, fmin(stretched, 0.5)) * (double)pool->capacity[class] - 1e-6);
}

static bool is_members_span(const void *owner, const void *context)
{
    const fs_span *span = owner;
    return span->kind == FS_BOOKING && !span->is_detour &&
           fs_is_members_booking(span->booking, span->pool,
                                 ((const fs_group_usage *)context)->index);
}

/* A server whose window has just closed is on its way out, and keeps nothing. */
static bool is_in_booked_room(const fs_run *run, const fs_group_usage *usage)
{
    const fs_cloud *cloud = run->pool->cloud;
    if (run->booking)
        return fs_is_members_booking(run->booking, run->pool, usage->index);
    return run->outstays && run->end > cloud->now + fs_end_lag(cloud, false) &&
           fs_group_usage_is_below(run->pool->usages[run->owner->group], usage->index);
}

/* Adds the most that the members have on the host at any one time. */
static void add_kept(const fs_host *host, const fs_group_usage *usage, const fs_amounts *size,
                     int64_t *kept)
{
    double now = host->pool->cloud->now;
    static const int64_t none[FS_MAX_CLASSES];
    int64_t running[FS_MAX_CLASSES] = {0};
    int64_t least[FS_MAX_CLASSES];
    double until = now;
    for (const fs_run *run = host->runs; run; run = run->next) {
        if (!is_in_booked_room(run, usage))
            continue;
        until = fmax(until, run->end);
        for (size_t i = 0; i < size->count; i++)
            running[i] -= fs_amounts_get(&run->spec->resources, size->items[i].class);
    }
    fs_planner_question question = {
        size, none, {now, INFINITY, NULL}, -INFINITY, .counts = is_members_span, .context = usage};
    fs_planner_available(host->planner, &question, least);
    question.free = running;
    question.times.until = until;
    if (until > now)
        fs_planner_available(host->planner, &question, running);
    for (size_t i = 0; i < size->count; i++)
        kept[i] -= FS_MIN(least[i], running[i]);
}

static void note_overbooking(const fs_booking_state *booking, const fs_group_usage *usage,
                             fs_overbooking *largest)
{
    const fs_pool *pool = booking->pool;
    const fs_amounts *size = &booking->size;
    int64_t kept[FS_MAX_CLASSES] = {0};
    for (size_t place = 0; place < pool->own.count; place++)
        if (pool->has_outstayers || fs_pool_host(pool, place)->host_spans)
            add_kept(fs_pool_host(pool, place), usage, size, kept);
    for (size_t i = 0; i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t most = fs_most_bookable(pool, &usage->settings->may_book.resources, c);
        double part = (double)(kept[i] - most) / (double)FS_MAX(pool->capacity[c], 1);
        if (part > largest->part)
            *largest = (fs_overbooking){part, usage, &size->items[i], most};
    }
}

fs_overbooking fs_overbooking_of(const fs_booking_state *booking)
{
    fs_overbooking largest = {0};
    const fs_group_usage *leaf =
        booking->user ? fs_group_usage_open(booking->pool, booking->group) : NULL;
    for (const fs_group_usage *usage = leaf; usage; usage = usage->parent)
        if (usage->settings->may_book.resources.count)
            note_overbooking(booking, usage, &largest);
    return largest;
}
