#include "round/restore.h"

#include "base/sorted.h"
#include "cloud/booking_states.h"
#include "cloud/deficit.h"
#include "cloud/group_usage.h"
#include "hosts/future_room.h"
#include "hosts/span_totals.h"
#include "round/reclaim.h"
#include "round/reserve.h"
#include "round/reserved_room.h"

#include <math.h>

static fs_request_state *state_of(const fs_cloud *cloud, const fs_request *request)
{
    return request ? &cloud->requests[request - cloud->snapshot->requests] : NULL;
}

static fs_pool *pool_of(const fs_cloud *cloud, const fs_reservation_facts *facts)
{
    if (facts->hosts.count)
        return cloud->hosts[facts->hosts.hosts[0]].pool;
    return facts->pool ? &cloud->pools[facts->pool - cloud->policy->pools] : NULL;
}

static fs_saving **list_of(fs_cloud *cloud, fs_pool *pool, const fs_saving_facts *facts)
{
    fs_owners *owners = &cloud->owners;
    size_t group = fs_owners_find_named(owners, facts->group);
    size_t user = fs_name_table_find(&owners->users, 0, facts->user);
    if (facts->under == FS_UNDER_USER_CAP)
        return user == FS_ABSENT ? NULL : &owners->user_balances[user].savings;
    if (group == FS_ABSENT || facts->under == FS_UNDER_GROUP_CAP)
        return group == FS_ABSENT ? NULL : &owners->group_balances[group].savings;
    fs_group_usage *usage = pool->usages[group];
    if (!usage || facts->under == FS_UNDER_LIMIT)
        return usage ? &usage->savings : NULL;
    fs_user_usage *limited =
        user == FS_ABSENT ? NULL : fs_user_usage_find(usage, &owners->user_balances[user]);
    return limited ? &limited->savings : NULL;
}

static void restore_savings(fs_cloud *cloud, bool is_filter)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    for (const fs_saving_facts *it = snapshot->savings;
         it < snapshot->savings + snapshot->saving_count; it++) {
        fs_pool *pool = it->pool ? &cloud->pools[it->pool - cloud->policy->pools] : NULL;
        fs_saving **list = pool ? list_of(cloud, pool, it) : NULL;
        if (list && (is_filter || (it->request && !it->is_reserved && !*list)))
            fs_saving_add(cloud, &(fs_saving){state_of(cloud, it->request), pool, it->under,
                                              it->group, it->user, list, &it->resources, 1,
                                              it->cost, it->is_reserved, .from = it->from});
    }
}

static int64_t servers_on(const fs_reservation_facts *facts, size_t host)
{
    for (size_t low = 0, high = facts->room.host_span_count; low < high;) {
        const fs_host_span_facts *middle = &facts->room.host_spans[(low + high) / 2];
        if (middle->host == host)
            return middle->servers;
        *(middle->host < host ? &low : &high) = (low + high) / 2 + (middle->host < host);
    }
    return FS_MAX_WAITING_SERVERS;
}

/* False if the cloud has nobody in the scope. */
static bool find_scope(fs_pool *pool, const fs_room_facts *room, fs_scope *scope,
                       const fs_credit_balance **user)
{
    const fs_owners *owners = &pool->cloud->owners;
    if (!room->scope)
        return true;
    size_t group = fs_owners_find_named(owners, room->scope);
    size_t number = room->scope_user ? fs_name_table_find(&owners->users, 0, room->scope_user) : 0;
    if (group == FS_ABSENT || number == FS_ABSENT)
        return false;
    *scope = (fs_scope){fs_group_usage_open(pool, group), room->scope_user != NULL};
    *user = room->scope_user ? &owners->user_balances[number] : NULL;
    return scope->group != NULL;
}

/* One whose request has been promoted since, or has left the scope, is made anew by the round. */
static void restore_reservation(fs_pool *pool, fs_request_state *request,
                                const fs_reservation_facts *facts)
{
    fs_scope scope = {0};
    const fs_credit_balance *user = NULL;
    if (!find_scope(pool, &facts->room, &scope, &user) ||
        (scope.group &&
         !fs_group_usage_is_below(pool->usages[request->owner->group], scope.group->index)) ||
        (request->facts->promoted && !facts->is_promoted))
        return;
    fs_reservation *it = fs_reservation_create(pool, request, scope);
    if (!it)
        return;
    it->made_at = -facts->age;
    it->due_at = facts->room.from <= 0 ? facts->room.from : INFINITY;
    it->gained_at = facts->gained_at;
    it->only = facts->reclaims ? fs_hosts_still_allowed(pool, request, &facts->hosts) : NULL;
    it->turn = facts->turn;
    it->idle = facts->idle;
    it->idled = facts->idled;
    it->span.has_no_date = isinf(facts->room.from);
    it->span.from = it->span.has_no_date ? 0 : fmax(facts->room.from, 0);
    int64_t missing = request->facts->kept.count ? 0 : request->facts->count;
    for (size_t i = 0; i < facts->hosts.count && missing > 0; i++) {
        fs_host *host = &pool->cloud->hosts[facts->hosts.hosts[i]];
        int64_t most = FS_MIN(fs_host_room(host, it->span.size, FS_EVER), missing);
        int64_t servers = servers_on(facts, facts->hosts.hosts[i]);
        if (host->pool == pool && most && servers &&
            fs_span_hold(&it->span, host, FS_MIN(most, servers)))
            missing -= FS_MIN(most, servers);
    }
    fs_reserve_as_restored(it);
}

static void restore_turns(fs_pool *pool, const fs_reservation_facts *facts)
{
    const fs_cloud *cloud = pool->cloud;
    for (size_t i = 0; i < facts->had_turn.count; i++) {
        const fs_request *found =
            FS_FIND(cloud->snapshot->requests,
                    cloud->snapshot->request_count - cloud->snapshot->probe_count,
                    facts->had_turn.items[i]);
        if (found)
            fs_reservation_note_turn(pool, state_of(cloud, found));
    }
    for (size_t i = 0; i < facts->tried.count; i++) {
        cloud->hosts[facts->tried.hosts[i]].history = FS_TRIED;
        cloud->hosts[facts->tried.hosts[i]].pool->has_tried_hosts = true;
    }
}

/* Its request has been cancelled, unless it gave up. */
static void charge_idle_room(fs_pool *pool, const fs_reservation_facts *facts)
{
    fs_cloud *cloud = pool->cloud;
    if (!fs_idled_in_vain(facts))
        return;
    const fs_group_user *owner = fs_owners_group_user(&cloud->owners, &facts->owner);
    if (fs_group_user_open(pool, owner))
        fs_deficit_charge(fs_share_of_user(pool, owner), facts->idled);
}

void fs_restore_for_round(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    const fs_snapshot *snapshot = cloud->snapshot;
    for (const fs_reservation_facts *it = snapshot->reservations;
         it < snapshot->reservations + snapshot->reservation_count; it++) {
        fs_pool *pool = pool_of(cloud, it);
        fs_request_state *request = state_of(cloud, it->request);
        if (!pool || !pool->own.count || (request && request->reservation))
            continue;
        restore_turns(pool, it);
        if (!request && isinf(it->room.from) && !it->room.scope_user)
            fs_reservation_abandon(
                pool, (fs_abandoned){true, it->age, it->gained_at, it->idle, it->idled});
        if (!request)
            charge_idle_room(pool, it);
        else if (fs_reservations_may_grow(pool) || request->facts->promoted)
            restore_reservation(pool, request, it);
    }
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_totals_recount(&cloud->pools[p]);
    restore_savings(cloud, false);
}

void fs_restore_dates(fs_cloud *cloud)
{
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        for (fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
            if (it->span.from < cloud->now) {
                it->span.until += cloud->now - it->span.from;
                it->span.from = cloud->now;
                fs_span_recount(&it->span);
            }
    /* One pool's new reservations depend on what could start in the others. */
    for (size_t p = 1; p < cloud->policy->pool_count; p++)
        fs_totals_recount(&cloud->pools[p]);
}

static void restore_room(fs_span *span, const fs_room_facts *room)
{
    for (const fs_host_span_facts *it = room->host_spans;
         it < room->host_spans + room->host_span_count; it++) {
        fs_host_span *host_span =
            fs_span_hold(span, &span->cloud->hosts[it->host],
                         room->is_open || span->kind == FS_RESERVATION ? it->servers : 0);
        for (size_t i = 0; host_span && i < span->size->count; i++) {
            host_span->spare[i] = it->spare[i];
            host_span->held[i] = it->held[i];
        }
    }
    span->has_total = room->spare && span->pool;
    for (size_t i = 0; span->has_total && i < span->size->count; i++) {
        span->total_spare[i] = room->spare[i];
        span->guarantee_spare[i] = room->spare[span->size->count + i];
    }
    size_t group = room->group && span->has_total
                       ? fs_owners_find_named(&span->cloud->owners, room->group)
                       : FS_ABSENT;
    span->leaf = group == FS_ABSENT || span->kind != FS_RESERVATION
                     ? NULL
                     : fs_group_usage_open(span->pool, group);
}

/* A window also opens while no round runs, and then all its room is left. */
static void restore_booked(fs_booking_state *booking, const fs_room_facts *room)
{
    bool is_open = room->is_open || room->from <= 0;
    fs_span *span = is_open ? &booking->open : &booking->next;
    if (room->until <= 0 || isinf(room->from) || !isinf(span->from) ||
        (span->kind == FS_BOOKING && (!span->pool || !booking->size.count)))
        return;
    span->from = fmax(room->from, 0);
    span->until = room->until;
    span->admits_preemptible = !isinf(room->clears_from) && room->clears_from > 0;
    booking->is_open |= is_open;
    if (is_open) {
        booking->from = room->from;
        booking->until = room->until;
    }
    fs_span_list(span);
    restore_room(span, room);
    for (size_t i = 0; is_open && !room->is_open && i < room->host_span_count; i++)
        fs_span_hold(span, &span->cloud->hosts[room->host_spans[i].host],
                     room->host_spans[i].servers);
}

static void restore_extra(fs_booking_state *booking, const fs_room_facts *room)
{
    fs_cloud *cloud = booking->open.cloud;
    fs_pool *pool = room->pool ? &cloud->pools[room->pool - cloud->policy->pools] : booking->pool;
    fs_span *span = pool && room->until > 0
                        ? fs_booking_add_extra(booking, room->pool ? FS_LOSS : FS_BOOKING, pool,
                                               (fs_times){fmax(room->from, 0), room->until, NULL})
                        : NULL;
    if (!span)
        return;
    span->admits_preemptible = !isinf(room->clears_from) && room->clears_from > 0;
    if (span->kind == FS_LOSS) {
        span->size = &room->size;
        fs_span_list(span);
    }
    restore_room(span, room);
}

static void restore_reserved(fs_pool *pool, const fs_reservation_facts *facts)
{
    fs_scope scope = {0};
    const fs_credit_balance *user = NULL;
    fs_reservation *it = find_scope(pool, &facts->room, &scope, &user)
                             ? fs_reservation_create(pool, NULL, scope)
                             : NULL;
    if (!it)
        return;
    it->span.scope_user = user;
    it->span.size = &facts->size;
    it->span.from = isinf(facts->room.from) ? 0 : fmax(facts->room.from, 0);
    restore_room(&it->span, &facts->room);
}

/* Placement does not show the room that a move is about to take. So the filter leaves all of such a
 * host to the round. */
static void restore_move_hosts(fs_cloud *cloud)
{
    const fs_host_set *set = &cloud->snapshot->move_hosts;
    for (size_t i = 0; i < set->count; i++) {
        fs_host *host = &cloud->hosts[set->hosts[i]];
        fs_reservation *it = fs_reservation_create(host->pool, NULL, (fs_scope){0});
        if (!it)
            return;
        it->span.size = fs_pool_classes(host->pool);
        fs_span_hold(&it->span, host, 0);
    }
}

void fs_restore_for_filter(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    for (size_t i = 0; i < cloud->booking_count; i++) {
        for (size_t k = 0; k < snapshot->booked[i].room_count; k++)
            restore_booked(&cloud->bookings[i], &snapshot->booked[i].rooms[k]);
        for (size_t k = 0; k < snapshot->booked[i].extra_count; k++)
            restore_extra(&cloud->bookings[i], &snapshot->booked[i].extras[k]);
    }
    for (size_t i = 0; i < snapshot->reservation_count; i++) {
        fs_pool *pool = pool_of(cloud, &snapshot->reservations[i]);
        if (pool)
            restore_reserved(pool, &snapshot->reservations[i]);
    }
    restore_move_hosts(cloud);
    restore_savings(cloud, true);
}
