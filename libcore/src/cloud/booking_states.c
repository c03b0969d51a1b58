#include "cloud/booking_states.h"

#include "base/sorted.h"
#include "cloud/device_guarantees.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const fs_booked_facts *fs_booking_stored(const fs_cloud *cloud, const fs_booking_state *booking)
{
    return FS_FIND(cloud->snapshot->booked, cloud->snapshot->booked_count, booking->id);
}

void fs_booking_set_pool(fs_booking_state *booking, fs_pool *pool)
{
    booking->pool = booking->open.pool = booking->next.pool = pool;
}

/* Those that it names, and of those the ones that take its flavor. */
static bool add_hosts(const fs_cloud *cloud, fs_booking_state *it, const fs_host_set *eligible)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    const fs_names *names = &it->facts->hosts;
    if (!names->given) {
        it->hosts = eligible;
        return true;
    }
    fs_host_set *set = FS_NEW(cloud->arena, fs_host_set, 1);
    if (!set || !(set->hosts = FS_NEW(cloud->arena, size_t, names->count)))
        return false;
    for (size_t i = 0; i < names->count; i++) {
        const fs_host_facts *host = FS_FIND(snapshot->hosts, snapshot->host_count, names->items[i]);
        if (host && (!eligible || fs_host_set_has(eligible, (size_t)(host - snapshot->hosts))))
            set->hosts[set->count++] = (size_t)(host - snapshot->hosts);
    }
    it->hosts = set;
    return true;
}

/* While Nova cannot say what a flavor is, the booking keeps the size that it had. */
static bool add_size(const fs_cloud *cloud, fs_booking_state *it, const fs_booking_flavor *flavor)
{
    const fs_booked_facts *stored = fs_booking_stored(cloud, it);
    const fs_quantities *stated = &it->facts->resources;
    if (!stated->count && !flavor && it->facts->flavor && stored)
        stated = &stored->booking.resources;
    it->size = (fs_amounts){stated->count, FS_NEW(cloud->arena, fs_amount, stated->count)};
    if (!it->size.items)
        return false;
    for (size_t i = 0; i < stated->count; i++) {
        const fs_quantity *each = &stated->items[i];
        it->size.items[i] = (fs_amount){each->name, each->class, each->value};
    }
    if (!stated->count && flavor)
        it->size = flavor->resources;
    for (size_t i = 0; i < it->size.count; i++)
        it->device_classes += fs_class_is_device(it->size.items[i].name);
    return true;
}

static bool add_places(const fs_cloud *cloud, fs_booking_state *it)
{
    const fs_booked_facts *stored = fs_booking_stored(cloud, it);
    size_t most = FS_MIN(cloud->snapshot->host_count, (size_t)it->facts->count);
    it->last_used = -INFINITY;
    for (size_t n = 0; n < FS_COUNT(it->places); n++) {
        const fs_room_facts *room =
            stored && stored->room_count ? &stored->rooms[FS_MIN(n, stored->room_count - 1)] : NULL;
        fs_booking_places *own = &it->places[n];
        if (!(own->items = FS_NEW(cloud->arena, fs_host_span_facts, most)))
            return false;
        for (; room && own->count < FS_MIN(room->host_span_count, most); own->count++)
            own->items[own->count] = room->host_spans[own->count];
    }
    if (!stored)
        return true;
    it->is_in_use = stored->is_in_use;
    it->is_at_risk = stored->is_at_risk;
    if (stored->last_used > 0)
        it->last_used = stored->last_used - cloud->epoch;
    return true;
}

static bool add(fs_cloud *cloud, const fs_booking *facts)
{
    const fs_policy *policy = cloud->policy;
    size_t number = cloud->booking_count++;
    fs_booking_state *it = cloud->bookings_by_id[number] = &cloud->bookings[number];
    fs_span_kind kind = facts->group ? FS_BOOKING : FS_DRAIN;
    const fs_booking_flavor *flavor =
        facts->flavor ? FS_FIND(cloud->snapshot->flavors, cloud->snapshot->flavor_count, facts->id)
                      : NULL;
    *it = (fs_booking_state){facts->id, facts, .from = INFINITY, .until = INFINITY};
    if (!add_size(cloud, it, flavor) || !fs_span_init(&it->open, cloud, kind, 2 * number) ||
        !fs_span_init(&it->next, cloud, kind, 2 * number + 1) || !add_places(cloud, it) ||
        !add_hosts(cloud, it, flavor ? flavor->hosts : NULL))
        return false;
    it->open.from = it->next.from = INFINITY;
    it->open.size = it->next.size = &it->size;
    it->open.booking = it->next.booking = it;
    it->group = facts->group ? fs_owners_add_named(&cloud->owners, facts->group) : FS_ABSENT;
    for (const fs_group *at = facts->group ? fs_owners_group(&cloud->owners, it->group) : NULL; at;
         at = at->parent)
        it->top = at;
    it->user = facts->user ? fs_owners_user(&cloud->owners, facts->user) : NULL;
    const fs_pool_policy *pool =
        facts->pool ? FS_FIND(policy->pools, policy->pool_count, facts->pool) : NULL;
    fs_booking_set_pool(it, pool && it->size.count ? &cloud->pools[pool - policy->pools] : NULL);
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    return strcmp((*(fs_booking_state *const *)left)->id, (*(fs_booking_state *const *)right)->id);
}

bool fs_booking_states_add(fs_cloud *cloud, bool is_filter)
{
    const fs_policy *policy = cloud->policy;
    const fs_snapshot *snapshot = cloud->snapshot;
    size_t count =
        is_filter ? snapshot->booked_count : policy->booking_count + snapshot->booking_count;
    cloud->bookings = FS_NEW(cloud->arena, fs_booking_state, count);
    cloud->bookings_by_id = FS_NEW(cloud->arena, fs_booking_state *, count);
    cloud->bookings_due = -INFINITY;
    bool ok = cloud->bookings && cloud->bookings_by_id;
    for (size_t i = 0; ok && i < count; i++)
        if (is_filter)
            ok = add(cloud, &snapshot->booked[i].booking);
        else
            ok = add(cloud, i < policy->booking_count
                                ? &policy->bookings[i]
                                : &snapshot->bookings[i - policy->booking_count]);
    /* The last round kept no room for a window that it had released. */
    for (size_t i = 0; ok && !is_filter && i < count; i++) {
        const fs_booked_facts *stored = fs_booking_stored(cloud, &cloud->bookings[i]);
        cloud->bookings[i].is_released =
            stored && (!stored->room_count || stored->rooms[0].from > 0);
    }
    if (ok)
        qsort(cloud->bookings_by_id, count, sizeof *cloud->bookings_by_id, compare_ids);
    return ok;
}

fs_booking_state *fs_booking_find(const fs_cloud *cloud, const char *id)
{
    const fs_booking_state *key = &(fs_booking_state){.id = id};
    fs_booking_state **found =
        bsearch(&key, cloud->bookings_by_id, cloud->booking_count, sizeof *found, compare_ids);
    return found ? *found : NULL;
}
