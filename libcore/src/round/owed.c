#include "round/owed.h"

#include "base/sorted.h"
#include "cloud/deficit.h"
#include "cloud/guarantee.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "round/reserved_room.h"

#include <math.h>

/* Saving up room leaves some idle, and most requests find a gap without it. So a request first
 * waits some times its term, which gives long and short ones about the same slowdown. */
#define TERMS_OF_DELAY 10
#define LONGEST_DELAY (2.0 * FS_DAY)
/* With no term, the room of a multi-create stands idle until its last server has some. So each
 * further server counts as a long term, and the first as a short one. */
#define FIRST_SERVER 3600.0
#define FURTHER_SERVER (10 * 3600.0)
/* The rest of its `max_wait` is left for the room to come free. */
#define PART_OF_MAX_WAIT 0.25

double fs_request_part(const fs_pool *pool, const fs_request_state *request)
{
    return fs_part_of(pool, &request->facts->spec.resources, request->facts->count);
}

bool fs_request_is_wide(fs_pool *pool, const fs_request_state *request)
{
    return request->facts->count > 1 && fs_request_part(pool, request) > FS_MOST_IDLE &&
           !fs_could_reserve(pool, request, true);
}

static double due_after(const fs_request_state *request, double delay)
{
    const fs_request *facts = request->facts;
    if (facts->max_wait)
        delay = FS_MIN(delay, PART_OF_MAX_WAIT * (double)facts->max_wait);
    return request->since + (facts->promoted ? 0 : delay);
}

double fs_wide_request_due(const fs_request_state *request)
{
    return due_after(request, FS_OVERDUE_AFTER);
}

static double further_servers(const fs_request_state *request)
{
    return FURTHER_SERVER * (double)(request->facts->count - 1);
}

double fs_request_due(const fs_pool *pool, const fs_request_state *request)
{
    double least = (double)pool->policy->reserve_after;
    if (pool->policy->has_reserve_after)
        return due_after(request, least);
    int64_t term = fs_request_term(pool, request).length;
    double delay = term == FS_UNLIMITED ? further_servers(request) : TERMS_OF_DELAY * (double)term;
    return due_after(request, FS_MAX(FS_MIN(delay, LONGEST_DELAY), least));
}

/* What covers the request and the other reservations for one term. */
static double price_of(const fs_pool *pool, const fs_share *share, const fs_request_state *request)
{
    int64_t term = fs_request_term(pool, request).length;
    double length = term == FS_UNLIMITED ? FIRST_SERVER + further_servers(request) : (double)term;
    return (fs_request_part(pool, request) + fs_part_in(pool, share->reserved)) * fmax(length, 1);
}

static bool pays_for(const fs_pool *pool, const fs_share *share, const fs_request_state *request)
{
    return share->deficit > 0 && share->deficit >= price_of(pool, share, request);
}

double fs_request_due_or_paid(const fs_pool *pool, const fs_request_state *request)
{
    double now = pool->cloud->now;
    double due = request->reservation ? now : fs_request_due(pool, request);
    for (const fs_share *at = pool->members[request->owner->index].share; at && due > now;
         at = at->parent)
        if (at->deficit > 0 || at->due > at->use)
            due = fmin(due, fs_deficit_reaches(at, price_of(pool, at, request)));
    return due;
}

static bool is_inside_guarantee(const fs_pool *pool, const fs_share *share,
                                const fs_request *request)
{
    if (!share->usage ||
        !fs_is_inside(pool, share->usage, &request->spec.resources, request->count))
        return false;
    for (size_t c = 0; c < pool->cloud->classes; c++)
        if (share->usage->promised[c] &&
            share->used[c] + share->reserved[c] +
                    fs_amounts_get(&request->spec.resources, c) * request->count >
                share->usage->guarantee[c])
            return false;
    return true;
}

/* At each level from the user up, use, reservations and request must stay within the fair share and
 * the deficit. There are two exceptions:
 *
 * - A level at which nobody else asks for room cannot object. Some level must be owed all the same,
 *   or a group that is alone could reserve the pool many times over.
 * - A parent whose other children refill each gap stays at its share, and is never owed more. So
 *   once the deficit of a child pays for the request, the parent's use alone counts. */
fs_scope fs_request_owed(const fs_pool *pool, const fs_request_state *request)
{
    const fs_scope own = {pool->usages[request->owner->group], true};
    double size = fs_request_part(pool, request);
    bool is_owed = false;
    bool is_paid = false;
    if (request->facts->promoted)
        return (fs_scope){0};
    for (const fs_share *at = pool->members[request->owner->index].share; at && at->parent;
         at = at->parent) {
        if (is_inside_guarantee(pool, at, request->facts))
            return (fs_scope){0};
        double taken = fs_share_taken(pool, at, is_paid ? NULL : request->facts);
        if (taken <= at->most + fs_deficit_bonus(at, size) + FS_SAME_PART)
            is_owed = true;
        else if (at->parent->askers > (at->next_size > 0))
            return is_owed ? (fs_scope){at->usage, false} : own;
        is_paid |= is_owed && pays_for(pool, at, request);
    }
    return is_owed ? (fs_scope){0} : own;
}

double fs_request_owed_at(const fs_pool *pool, const fs_request_state *request)
{
    double size = fs_request_part(pool, request);
    double next = INFINITY;
    for (const fs_share *at = pool->members[request->owner->index].share; at && at->parent;
         at = at->parent) {
        if (at->due <= at->use && at->deficit >= 0)
            continue;
        const double times[] = {
            fs_bonus_reaches(at, size, fs_share_taken(pool, at, request->facts) - at->most),
            fs_bonus_reaches(at, size, fs_share_taken(pool, at, NULL) - at->most),
            fs_deficit_reaches(at, price_of(pool, at, request))};
        for (size_t i = 0; i < FS_COUNT(times); i++)
            next = times[i] > pool->cloud->now ? fmin(next, times[i]) : next;
    }
    return next;
}

bool fs_request_is_behind(const fs_pool *pool, const fs_request_state *request)
{
    double size = fs_request_part(pool, request);
    const fs_share *at = pool->usages[request->owner->group]->share;
    while (at && at->parent &&
           fs_share_taken(pool, at, NULL) <
               at->most + fmin(fs_deficit_bonus(at, size), 0) - FS_SAME_PART)
        at = at->parent;
    return at && !at->parent;
}
