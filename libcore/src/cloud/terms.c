#include "cloud/terms.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/spans.h"

#include <math.h>
#include <string.h>

/* Whether its term ends at a time that its user may not have counted on. */
static bool is_unasked_end(const fs_request_state *request)
{
    if (request->booking)
        return request->rooms || request->since < request->booking->from;
    return request->length && !request->facts->min_time_limit;
}

fs_term fs_request_term(const fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    const fs_time_limit *limit = pool->usages[request->owner->group]->time_limit;
    fs_term term = fs_term_of(limit, facts->time_limit, facts->max_time_limit);
    if (term.length < facts->min_time_limit)
        term = fs_term_of(limit, facts->min_time_limit, facts->max_time_limit);
    if (facts->keeps_term)
        term.length = isinf(facts->ends_in) ? FS_UNLIMITED : (int64_t)ceil(fmax(facts->ends_in, 0));
    if (request->booking) {
        int64_t left = (int64_t)fmax(request->booking->until - pool->cloud->now, 1);
        term.length = facts->time_limit ? FS_MIN(facts->time_limit, left) : left;
        if (facts->max_time_limit)
            term.length = FS_MIN(term.length, facts->max_time_limit);
        term.notice = FS_MIN(limit->notice, term.length / 4);
        term.at_end = request->booking->facts->at_end;
    }
    /* The disk of a server that is unshelved into booked room is older than the window. */
    if (facts->last_term == FS_WAS_TO_BE_KEPT || (facts->last_term && request->booking))
        term.at_end = FS_MIN(term.at_end, FS_SHELVE);
    term.policy_at_end = term.at_end;
    if (facts->user_deletes)
        term.at_end = FS_DELETE;
    if (request->length) {
        term.length = request->length;
        term.notice = FS_MIN(limit->notice, term.length / 4);
    }
    if (is_unasked_end(request))
        term.at_end = FS_MIN(term.at_end, FS_SHELVE);
    return term;
}

int64_t fs_request_least_term(const fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    const fs_time_limit *limit = pool->usages[request->owner->group]->time_limit;
    int64_t least =
        facts->min_time_limit || facts->time_limit ? facts->min_time_limit : limit->least;
    if (!least || facts->keeps_term || request->booking || request->length)
        return 0;
    return least < fs_request_term(pool, request).length ? least : 0;
}

double fs_end_lag(const fs_cloud *cloud, bool yields)
{
    return cloud->snapshot->shelve_takes + (yields ? cloud->snapshot->preemption_notice : 0);
}

/* A user may take back a delete, so no plan counts on it. */
static fs_at_end sure_at_end(const fs_term *term)
{
    return FS_MIN(term->at_end, term->policy_at_end);
}

static bool keeps_room_at_end(const fs_request_state *request, const fs_term *term)
{
    return request->facts->cannot_be_shelved && sure_at_end(term) != FS_DELETE;
}

bool fs_request_outlasts_term(const fs_pool *pool, const fs_request_state *request)
{
    fs_term term = fs_request_term(pool, request);
    return term.length != FS_UNLIMITED && keeps_room_at_end(request, &term);
}

static double end_of(const fs_cloud *cloud, const fs_request_state *request, const fs_term *term)
{
    if (term->length == FS_UNLIMITED || keeps_room_at_end(request, term))
        return INFINITY;
    return cloud->now + (double)term->length + fs_end_lag(cloud, sure_at_end(term) == FS_YIELD);
}

double fs_request_end(const fs_pool *pool, const fs_request_state *request)
{
    fs_term term = fs_request_term(pool, request);
    return end_of(pool->cloud, request, &term);
}

double fs_request_leaves_at(const fs_pool *pool, const fs_request_state *request)
{
    fs_term term = fs_request_term(pool, request);
    return sure_at_end(&term) == FS_YIELD ? INFINITY : end_of(pool->cloud, request, &term);
}

fs_run fs_request_run(fs_pool *pool, const fs_request_state *request)
{
    fs_term term = fs_request_term(pool, request);
    return (fs_run){.end = end_of(pool->cloud, request, &term),
                    .spec = &request->facts->spec,
                    .owner = request->owner,
                    .pool = pool,
                    .server_group = request->server_group,
                    .booking = request->booking,
                    .stays_until = -INFINITY,
                    .unplaced = request->missing,
                    .is_preemptible = request->facts->spec.preemptible && !request->is_exempt,
                    .yields = sure_at_end(&term) == FS_YIELD};
}

fs_run fs_request_placed_run(const fs_request_state *request, int64_t number)
{
    fs_host *host = request->placed[number];
    fs_run run = fs_request_run(host->pool, request);
    run.host = host;
    run.booking = request->rooms ? request->rooms[number] : run.booking;
    return run;
}

bool fs_request_is_too_long(const fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    int64_t asked = FS_MAX(facts->time_limit, facts->min_time_limit);
    return asked && !facts->cuts_time_limit && !facts->keeps_term &&
           asked > fs_request_term(pool, request).most;
}

static const fs_booking *booking_named(const fs_cloud *cloud, const char *id)
{
    for (size_t i = 0; i < cloud->snapshot->booking_count; i++)
        if (!strcmp(cloud->snapshot->bookings[i].id, id))
            return &cloud->snapshot->bookings[i];
    return fs_policy_booking(cloud->policy, id);
}

fs_at_end fs_server_at_end(const fs_cloud *cloud, const fs_server *server)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    if (server->user_deletes)
        return FS_DELETE;
    if (server->booking && !server->has_at_end)
        return FS_SHELVE;
    if (server->booking)
        return fs_at_end_in_booking(booking_named(cloud, server->booking), server->at_end);
    const fs_pool *pool = server->host ? cloud->hosts[server->host - snapshot->hosts].pool
                                       : &cloud->pools[server->pool - cloud->policy->pools];
    size_t group = cloud->server_owners[server - snapshot->servers]->group;
    return fs_at_end_under(pool->usages[group]->time_limit, server->at_end);
}

int64_t fs_outstaying(const fs_pool *pool, size_t group, size_t class, double from)
{
    const fs_cloud *cloud = pool->cloud;
    int64_t sum = 0;
    for (size_t i = 0; i < cloud->snapshot->server_count; i++) {
        const fs_run *run = cloud->server_runs[i];
        if (run->outstays && run->pool == pool && run->end > from &&
            fs_group_usage_is_below(pool->usages[run->owner->group], group))
            sum += fs_amounts_get(&run->spec->resources, class);
    }
    return sum;
}
