#include "policy/time_limits.h"

#include "base/sorted.h"
#include "policy/minutes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_NOTICE 86400

static const fs_time_limit NO_LIMIT = {.notice = DEFAULT_NOTICE, .at_end = FS_SHELVE};

bool fs_time_limit_read(fs_policy *policy, const fs_node *node, fs_time_limit *out)
{
    int at_end = FS_SHELVE;
    *out = NO_LIMIT;
    out->is_given = node->json != NULL;
    if (json_is_null(node->json))
        return true;
    if (node->json && !json_is_object(node->json))
        return fs_node_fail(node, "must be null, or an object such as {\"max\": \"7d\"}");
    if (!FS_POLICY_RECORD(node, "default, min, max, at_end, notice") ||
        !fs_node_duration(FS_KEY(node, "min"), 1, &out->least) ||
        !fs_node_stored_duration(FS_KEY(node, "default"), 1, &out->usual) ||
        !fs_node_stored_duration(FS_KEY(node, "max"), 1, &out->most) ||
        !fs_node_stored_duration(FS_KEY(node, "notice"), 0, &out->notice) ||
        !fs_node_choice(FS_KEY(node, "at_end"), FS_AT_ENDS, &at_end))
        return false;
    out->at_end = (fs_at_end)at_end;
    if (fs_node_has_capital_m(FS_KEY(node, "default")) ||
        fs_node_has_capital_m(FS_KEY(node, "max")))
        out->at_end = FS_MIN(out->at_end, FS_SHELVE);
    policy->has_time_limits |= out->usual || out->most;
    if (out->least > fs_term_of(out, 0, 0).length)
        return fs_node_fail(FS_KEY(node, "min"), "is above the %s", out->usual ? "default" : "max");
    return !out->most || out->usual <= out->most ||
           fs_node_fail(FS_KEY(node, "default"), "is above the max");
}

const fs_time_limit *fs_time_limit_of(const fs_pool_policy *pool, const fs_group *group)
{
    if (group && group->is_exempt)
        return &NO_LIMIT;
    for (; group; group = group->parent) {
        const fs_time_limit *own = &fs_policy_settings(pool, group)->time_limit;
        if (own->is_given)
            return own;
    }
    return &pool->time_limit;
}

fs_term fs_term_of(const fs_time_limit *limit, int64_t asked, int64_t flavor_most)
{
    fs_term term = {.most = limit->most ? limit->most : FS_UNLIMITED, .at_end = limit->at_end};
    if (flavor_most && limit != &NO_LIMIT)
        term.most = FS_MIN(term.most, flavor_most);
    int64_t wanted = asked ? asked : limit->usual;
    term.length = wanted ? FS_MIN(wanted, term.most) : term.most;
    term.notice = FS_MIN(limit->notice, term.length / 4);
    return term;
}

int64_t fs_shortest_term(const fs_time_limit *limit)
{
    return limit->least ? limit->least : fs_term_of(limit, 0, 0).length;
}

static int64_t default_term(const fs_time_limit *limit)
{
    return limit->usual ? limit->usual : limit->most;
}

/* Long enough to see out a server that has just started, and the one that is next in line. */
int64_t fs_policy_default_max_wait(const fs_policy *policy)
{
    int64_t longest = 0;
    for (const fs_pool_policy *pool = policy->pools; pool < policy->pools + policy->pool_count;
         pool++) {
        longest = FS_MAX(longest, default_term(&pool->time_limit));
        for (size_t i = 0; i < pool->term_count; i++)
            longest = FS_MAX(longest, default_term(&pool->settings[i].time_limit));
    }
    return FS_MIN(FS_MAX(2 * longest, FS_DAY), 30 * FS_DAY);
}

fs_at_end fs_at_end_under(const fs_time_limit *limit, fs_at_end given)
{
    return FS_MIN(given, limit->at_end);
}

fs_at_end fs_at_end_in_booking(const fs_booking *booking, fs_at_end given)
{
    return FS_MIN(given, booking ? booking->at_end : FS_SHELVE);
}

const fs_booking *fs_policy_booking(const fs_policy *policy, const char *id)
{
    for (size_t i = 0; i < policy->booking_count; i++)
        if (!strcmp(policy->bookings[i].id, id))
            return &policy->bookings[i];
    return NULL;
}

int64_t fs_term_cut(const fs_term *before, const fs_term *after)
{
    return after->most < before->most ? after->most : FS_UNLIMITED;
}

const char *fs_at_end_name(fs_at_end at_end)
{
    static const char *const names[] = {"yield", "shelve", "delete"};
    return names[at_end];
}

json_t *fs_seconds_write(int64_t seconds)
{
    return seconds == FS_UNLIMITED ? json_null() : json_integer(seconds);
}

const char *fs_duration_format(int64_t seconds, char text[FS_DURATION_SIZE])
{
    static const int64_t lengths[] = {86400, 3600, 60, 1};
    size_t used = 0;
    for (size_t i = 0; i < FS_COUNT(lengths); seconds %= lengths[i++])
        if (seconds >= lengths[i] || (!used && lengths[i] == 1))
            used += (size_t)snprintf(text + used, FS_DURATION_SIZE - used, "%" PRId64 "%c",
                                     seconds / lengths[i], "dhms"[i]);
    return text;
}
