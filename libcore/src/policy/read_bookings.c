#include "policy/read_bookings.h"

#include "base/sorted.h"
#include "policy/minutes.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MAX_COUNT 1000000
#define MAX_BOOKED 1e14 /* of one class, so that the sum over all bookings cannot overflow */
#define USERS_RELEASE_AFTER 1800

static bool read_size(const fs_node *node, fs_classes *classes, fs_booking *out)
{
    const fs_node *resources = FS_KEY(node, "resources");
    fs_classes named = {0}; /* a class of which it asks nothing must not use up one of `classes` */
    if (!fs_node_whole(FS_KEY(node, "count"), 1, MAX_COUNT, &out->count) ||
        !fs_node_name(FS_KEY(node, "flavor"), &out->flavor))
        return false;
    if (out->flavor && !resources->json)
        return true;
    if (!fs_node_required(resources) || !fs_node_quantities(resources, &named, &out->resources))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < out->resources.count; i++) {
        fs_quantity each = out->resources.items[i];
        if (each.percent)
            return fs_node_fail(resources, "%s is the size of one server, not a percentage",
                                each.name);
        if ((double)each.value * (double)out->count > MAX_BOOKED)
            return fs_node_fail(resources, "%s comes to more than %.15g", each.name, MAX_BOOKED);
        if (!each.value)
            continue;
        if (!fs_node_class(FS_KEY(resources, each.name), classes, &each.class))
            return false;
        each.name = classes->names[each.class];
        out->resources.items[kept++] = each;
    }
    out->resources.count = kept;
    return kept || fs_node_fail(resources, "must ask for more than 0 of something");
}

static bool read_clear(const fs_node *node, fs_booking *out)
{
    const fs_node *clear = FS_KEY_OR_NONE(node, "clear");
    const fs_node *notice = FS_KEY(node, "notice");
    int how = FS_LEAVES;
    out->notice = FS_DAY;
    if (!fs_node_choice(clear, FS_CLEARS, &how) || !fs_node_duration(notice, 0, &out->notice))
        return false;
    out->clear = (fs_clear)how;
    if (clear->json && out->group)
        return fs_node_fail(clear, "is only for a drain, which has no group");
    return !notice->json || clear->json || fs_node_fail(notice, "is only for a drain with clear");
}

bool fs_booking_read(const fs_node *node, const fs_zones *zones, fs_classes *classes,
                     fs_booking *out)
{
    const fs_node *release_after = FS_KEY(node, "release_after");
    int at_end = FS_SHELVE;
    out->count = 1;
    out->release_after = out->user && !release_after->json ? USERS_RELEASE_AFTER : FS_UNLIMITED;
    if (!fs_node_name(FS_KEY(node, "group"), &out->group) ||
        !fs_node_names(FS_KEY(node, "hosts"), &out->hosts) || !read_clear(node, out) ||
        !fs_schedule_read(node, zones, &out->schedule) ||
        !(json_is_null(release_after->json) ||
          fs_node_stored_duration(release_after, 1, &out->release_after)) ||
        !fs_node_choice(FS_KEY(node, "at_end"), FS_AT_ENDS, &at_end))
        return false;
    out->at_end = FS_MIN((fs_at_end)at_end, out->schedule.has_capital_m ? FS_SHELVE : FS_DELETE);
    if (out->hosts.given && !out->hosts.count)
        return fs_node_fail(FS_KEY(node, "hosts"), "must name at least one host");
    if (out->group)
        return read_size(node, classes, out);
    out->pool = NULL;
    bool is_drain = out->hosts.count && !out->user && !FS_KEY(node, "resources")->json &&
                    !FS_KEY(node, "count")->json && !FS_KEY(node, "flavor")->json;
    return is_drain ||
           fs_node_fail(FS_KEY(node, "group"), "is required, unless the booking only drains hosts");
}

bool fs_policy_read_bookings(fs_policy *policy, const fs_node *node, const fs_pool_policy *pool)
{
    const char *name;
    json_t *value;
    if (!fs_node_map(node))
        return false;
    json_object_foreach (node->json, name, value) {
        const fs_node *child = FS_KEY(node, name);
        if (policy->booking_count == FS_MAX_BOOKINGS)
            return fs_node_fail(child, "more than the limit of %d bookings", FS_MAX_BOOKINGS);
        size_t size = strlen(pool->name) + strlen(name) + sizeof "/";
        char *id = FS_NEW(node->arena, char, size);
        if (!id)
            return false;
        snprintf(id, size, "%s/%s", pool->name, name);
        fs_booking *booking = &policy->bookings[policy->booking_count++];
        *booking = (fs_booking){.id = id, .pool = pool->name, .written_in = pool};
        if (!fs_name_check(child, id) || !FS_POLICY_RECORD(child, FS_BOOKING_KEYS) ||
            !fs_booking_read(child, &policy->zones, &policy->classes, booking) ||
            (booking->group &&
             !fs_policy_need_group(policy, FS_KEY(child, "group"), booking->group)))
            return false;
    }
    return true;
}

bool fs_may_book_read(fs_policy *policy, const fs_node *node, fs_may_book *out)
{
    *out = (fs_may_book){node->json != NULL, .hours = INFINITY, .ahead = FS_UNLIMITED};
    return FS_POLICY_RECORD(node, "resources, hours, ahead") &&
           fs_node_quantities(FS_KEY(node, "resources"), &policy->classes, &out->resources) &&
           fs_node_number(FS_KEY(node, "hours"), 0, FS_MAX_AMOUNT, &out->hours) &&
           fs_node_stored_duration(FS_KEY(node, "ahead"), 0, &out->ahead);
}
