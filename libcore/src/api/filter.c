/* fs_admit(): decides for one request that Nova is scheduling.
 *
 * A round leaves only room that no waiting request can use. So while others wait, a newcomer that
 * keeps to the room in the ledger jumps nobody, whereas room that has come free since belongs to
 * the next round. When nobody waits, Nova's word that there is room is enough.
 */
#include "base/sorted.h"
#include "cloud/booking_states.h"
#include "cloud/build.h"
#include "cloud/charge.h"
#include "cloud/group_usage.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/devices.h"
#include "report/explain.h"
#include "report/totals.h"
#include "round/booked_room.h"
#include "round/bookings.h"
#include "round/restore.h"
#include "snapshot/read.h"
#include "json/writer.h"

#include <math.h>

/* What the filter knows besides the snapshot. */
typedef struct {
    fs_names pools;
    bool contended;
    bool move;
    bool partial;
    const fs_pool_policy *from_pool;
    fs_server_spec from;
    const fs_pool_policy *replay_pool;
    const char *replay_booking;
    bool is_bound;     /* to its planned hosts */
    fs_places planned; /* those of a replay's hosts that the snapshot has */
} nova_offer;

static bool read_from(const fs_node *node, const fs_policy *policy, fs_snapshot *snapshot,
                      nova_offer *offer)
{
    const char *pool = NULL;
    offer->from.price_factor = FS_MILLION;
    if (!fs_node_record(node, "pool, resources, price_factor") ||
        !fs_node_name(FS_KEY(node, "pool"), &pool) ||
        !fs_snapshot_amounts(snapshot, FS_KEY(node, "resources"), 1, &offer->from.resources) ||
        !fs_node_millionths(FS_KEY(node, "price_factor"), 0, FS_MAX_PRICE_FACTOR,
                            &offer->from.price_factor))
        return false;
    offer->from_pool = pool ? fs_snapshot_pool(policy, node, pool) : NULL;
    return offer->from_pool || !pool;
}

static bool read_replay(const fs_node *node, const fs_policy *policy, const fs_snapshot *snapshot,
                        nova_offer *offer)
{
    const fs_node *hosts = FS_KEY(node, "hosts");
    const char *name = "";
    if (!node->json)
        return true;
    offer->planned.hosts = FS_NEW(node->arena, size_t, json_array_size(hosts->json));
    if (!offer->planned.hosts || !fs_node_record(node, "pool, hosts, booking, bound") ||
        !fs_node_flag(FS_KEY(node, "bound"), &offer->is_bound) || !fs_node_list(hosts) ||
        !fs_node_name(FS_KEY(node, "booking"), &offer->replay_booking) ||
        !fs_node_required_name(FS_KEY(node, "pool"), &name))
        return false;
    offer->replay_pool = fs_snapshot_pool(policy, FS_KEY(node, "pool"), name);
    for (size_t i = 0; offer->replay_pool && i < json_array_size(hosts->json); i++) {
        if (!fs_node_name(FS_AT(hosts, i), &name))
            return false;
        const fs_host_facts *host = FS_FIND(snapshot->hosts, snapshot->host_count, name);
        if (host)
            offer->planned.hosts[offer->planned.count++] = (size_t)(host - snapshot->hosts);
    }
    return offer->replay_pool != NULL;
}

static bool read_offer(const fs_node *root, const fs_policy *policy, fs_snapshot *snapshot,
                       nova_offer *offer)
{
    if (!fs_node_record(root, "pools, contended, move, partial, from, tallies, replay") ||
        !read_replay(FS_KEY(root, "replay"), policy, snapshot, offer) ||
        !fs_node_names(FS_KEY(root, "pools"), &offer->pools) ||
        !fs_node_flag(FS_KEY(root, "contended"), &offer->contended) ||
        !fs_node_flag(FS_KEY(root, "move"), &offer->move) ||
        !fs_node_flag(FS_KEY(root, "partial"), &offer->partial) ||
        !read_from(FS_KEY(root, "from"), policy, snapshot, offer))
        return false;
    for (size_t i = 0; i < offer->pools.count; i++)
        if (!fs_snapshot_pool(policy, FS_KEY(root, "pools"), offer->pools.items[i]))
            return false;
    return snapshot->request_count == 1 ||
           fs_node_fail(root, "the snapshot must have exactly one waiting request");
}

static json_t *refuse(const fs_cloud *cloud, const fs_request_state *request,
                      const fs_verdict *verdict)
{
    fs_verdict refined = fs_booked_room_explain(fs_verdict_refine(*verdict, request), request);
    json_t *answer = fs_explain(cloud, request, &refined);
    if (!json_object_set_new(answer, "pools", json_array()))
        return answer;
    json_decref(answer);
    return NULL;
}

static bool lacks_spare(const fs_booking_state *booking, const json_t *numbers,
                        const fs_amounts *resources)
{
    bool lacks = !booking->pool;
    for (size_t i = 0; i < booking->size.count; i++)
        lacks |= json_integer_value(json_array_get(numbers, 1 + i)) <
                 fs_amounts_get(resources, booking->size.items[i].class);
    return lacks;
}

/* The hosts that are drained or booked before the server would end, in the snapshot or not. */
static json_t *list_held(const fs_cloud *cloud, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    double left =
        facts->keeps_term || !facts->time_limit ? facts->ends_in : (double)facts->time_limit;
    fs_run run = {left + cloud->snapshot->shelve_takes, .is_preemptible = facts->spec.preemptible};
    json_t *list = json_array();
    bool ok = list != NULL;
    for (size_t i = 0; i < cloud->booking_count; i++) {
        const fs_booking_state *booking = &cloud->bookings[i];
        const fs_booked_facts *stored = &cloud->snapshot->booked[i];
        for (const fs_room_facts *room = stored->rooms; room < stored->rooms + stored->room_count;
             room++) {
            json_t *hosts = fs_span_meets(room->is_open ? &booking->open : &booking->next, &run)
                                ? room->hosts
                                : NULL;
            const char *name;
            json_t *numbers;
            json_object_foreach (hosts, name, numbers)
                if (ok && lacks_spare(booking, numbers, &facts->spec.resources))
                    ok = !json_array_append_new(list, json_string(name));
        }
    }
    if (ok)
        return list;
    json_decref(list);
    return NULL;
}

/* Whether a span may be in the request's way on hosts that the snapshot need not have. */
static bool may_be_held(const fs_cloud *cloud, const fs_pool *pool, const fs_run *run)
{
    for (const fs_booking_state *it = cloud->bookings; it < cloud->bookings + cloud->booking_count;
         it++)
        if ((!it->pool || it->pool == pool) &&
            (fs_span_meets(&it->open, run) || fs_span_meets(&it->next, run)))
            return true;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        if (fs_span_meets(&it->span, run))
            return true;
    return cloud->snapshot->has_move_hosts;
}

/* A move is never refused for quota, and may always stay in its own pool. */
static json_t *decide_move(const fs_cloud *cloud, const fs_request_state *request)
{
    fs_verdict refusal = FS_NO_VERDICT;
    const fs_pool *ranked[FS_MAX_POOLS + 1];
    size_t count = 0;
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++) {
        const fs_group_usage *usage = pool->usages[request->owner->group];
        if (pool->not_offered)
            continue;
        if (!usage->has_access && pool != request->from_pool) {
            fs_verdict_keep(&refusal, (fs_verdict){FS_NO_ACCESS, .pool = pool, .usage = usage});
            continue;
        }
        size_t slot = count++;
        for (; slot > 0 && fs_prefers_pool(request, pool, ranked[slot - 1]); slot--)
            ranked[slot] = ranked[slot - 1];
        ranked[slot] = pool;
    }
    if (!count)
        return refuse(cloud, request, &refusal);
    json_t *pools = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(pools, json_string(ranked[i]->policy->name))) {
            json_decref(pools);
            return NULL;
        }
    return json_pack("{s:o, s:o}", "pools", pools, "avoid", list_held(cloud, request));
}

static fs_host_set find_allowed(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    const fs_host_set *all = fs_hosts_allowed(pool, request);
    const int64_t *slots = fs_devices_slots(pool, request, when);
    fs_host_set some = {.hosts = FS_NEW(pool->cloud->arena, size_t, all->count)};
    fs_server_group_load_counts(request->server_group);
    for (size_t i = 0; some.hosts && i < all->count; i++) {
        const fs_host *host = &pool->cloud->hosts[all->hosts[i]];
        /* Nova may put every server on one host, so a host with guaranteed devices or held room
         * must have slots for all. */
        int64_t room = host->pool == pool ? fs_host_slots(host, request, when) : 0;
        if (room && (!host->host_spans || room >= request->missing) &&
            (!slots || !fs_devices_on(host) || slots[host->place] >= request->missing))
            some.hosts[some.count++] = all->hosts[i];
    }
    return some;
}

static json_t *list_allowed(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    fs_host_set some = find_allowed(pool, request, when);
    return fs_explain_set(pool->cloud, &some);
}

/* For room that only Nova has seen come free. A hold without a host would not count against what is
 * spare beside held room, so the request keeps off such hosts, or else is bound to one. */
static bool keep_to_spare(fs_pool *pool, const fs_request_state *request, json_t *answer)
{
    const fs_cloud *cloud = pool->cloud;
    fs_host_set some = find_allowed(pool, request, FS_OFFERED);
    size_t unheld = 0;
    for (size_t i = 0; i < some.count; i++)
        if (!cloud->hosts[some.hosts[i]].host_spans)
            some.hosts[unheld++] = some.hosts[i];
    bool is_bound = some.count && !unheld;
    some.count = is_bound ? 1 : unheld;
    bool ok = !json_object_set_new(answer, "hosts", fs_explain_set(cloud, &some)) &&
              !(is_bound && json_object_set_new(answer, "planned", json_array()));
    for (int64_t i = 0; ok && is_bound && i < request->missing; i++)
        ok = !json_array_append(json_object_get(answer, "planned"),
                                json_array_get(json_object_get(answer, "hosts"), 0));
    return ok;
}

/* The hosts where another young server group expects more members. */
static json_t *list_avoided(const fs_pool *pool, const fs_request_state *request)
{
    fs_host_set some = {.hosts = FS_NEW(pool->cloud->arena, size_t, pool->own.count)};
    fs_server_group_load_counts(request->server_group);
    for (size_t i = 0; some.hosts && i < pool->own.count; i++) {
        const fs_host *host = &pool->cloud->hosts[pool->own.hosts[i]];
        if (host->groups_expecting && !fs_server_group_members(request->server_group, host))
            some.hosts[some.count++] = pool->own.hosts[i];
    }
    return fs_explain_set(pool->cloud, &some);
}

static json_t *accept(fs_pool *pool, fs_request_state *request, const nova_offer *offer, bool fits)
{
    const fs_server_group_state *group = request->server_group;
    json_t *answer = json_pack("{s:[s], s:o}", "pools", pool->policy->name, "avoid",
                               list_avoided(pool, request));
    bool ok = answer != NULL;
    fs_run run = fs_request_run(pool, request);
    bool is_restricted = fs_devices_restrict(pool, request) || may_be_held(pool->cloud, pool, &run);
    if (ok && is_restricted && offer->partial) {
        ok = !json_object_set_new(answer, "needs_hosts", json_true());
        is_restricted = false;
    }
    fs_server_group_expect(request->server_group, request->missing);
    if (ok && fits && (offer->contended || group || is_restricted)) {
        /* A second choice could split the members of a hard affinity group that are created in
         * parallel, or take more beside the devices than the plan does. */
        bool is_bound = (group && group->facts->affinity == FS_AFFINITY) ||
                        (is_restricted && request->missing > 1) || request->booking;
        json_t *hosts = list_allowed(pool, request, offer->contended ? FS_NOW : FS_OFFERED);
        ok = !json_object_set_new(answer, "hosts", hosts) && fs_hosts_place(pool, request) &&
             !json_object_set_new(answer, "planned", fs_explain_hosts(request)) &&
             !(is_bound && json_object_set_new(answer, "hosts", fs_explain_hosts(request)));
    } else if (ok && is_restricted && may_be_held(pool->cloud, pool, &run)) {
        ok = keep_to_spare(pool, request, answer);
    } else if (ok && (fs_server_group_is_strict(group) || is_restricted)) {
        ok = !json_object_set_new(answer, "hosts", list_allowed(pool, request, FS_OFFERED));
    }
    if (ok)
        return fs_explain_start(pool, request, answer);
    json_decref(answer);
    return NULL;
}

/* Even when nobody waits, a pool known to fit a whole multi-create is the better choice. */
static json_t *decide_newcomer(fs_cloud *cloud, fs_request_state *request, const nova_offer *offer)
{
    fs_verdict refusal = FS_NO_VERDICT;
    fs_pool *pool = offer->partial ? NULL : fs_admit_best(cloud, request, FS_NOW, &refusal);
    bool fits = pool != NULL;
    if (!pool && !offer->contended)
        pool = fs_admit_best(cloud, request, FS_OFFERED, &refusal);
    if (pool)
        fs_admit_fit_term(pool, request, fits ? FS_NOW : FS_OFFERED);
    for (size_t i = 0; !pool && i < cloud->booking_count; i++) {
        fs_booking_state *booking = &cloud->bookings[i];
        if (!booking->pool || booking->pool->not_offered || !fs_booking_admits(booking, request))
            continue;
        if (offer->partial)
            return json_pack("{s:[s], s:b}", "pools", booking->pool->policy->name, "needs_hosts",
                             true);
        fits = fs_booked_room_try(booking, request);
        pool = fits ? booking->pool : NULL;
    }
    return pool ? accept(pool, request, offer, fits) : refuse(cloud, request, &refusal);
}

/* A round has admitted the request, and its holds have been counted. */
static json_t *decide_replay(fs_cloud *cloud, fs_request_state *request, const nova_offer *offer)
{
    fs_pool *pool = &cloud->pools[offer->replay_pool - cloud->policy->pools];
    fs_booking_state *booking =
        offer->replay_booking ? fs_booking_find(cloud, offer->replay_booking) : NULL;
    if (!fs_group_user_open(pool, request->owner))
        return NULL;
    request->booking = booking && booking->pool == pool && booking->is_open ? booking : NULL;
    fs_run run = fs_request_run(pool, request);
    json_t *planned = json_object();
    for (size_t i = 0; i < offer->planned.count && i < (size_t)request->facts->count; i++) {
        run.host = &cloud->hosts[offer->planned.hosts[i]];
        if (run.host->pool == pool)
            fs_run_charge(&run, -1);
    }
    json_t *hosts = offer->is_bound ? json_array() : list_allowed(pool, request, FS_OFFERED);
    bool ok = planned && hosts;
    for (size_t i = 0; ok && i < json_array_size(hosts); i++)
        ok =
            !json_object_set_new(planned, json_string_value(json_array_get(hosts, i)), json_true());
    for (size_t i = 0; ok && i < offer->planned.count; i++) {
        const char *name = cloud->hosts[offer->planned.hosts[i]].facts->name;
        if (!json_object_get(planned, name))
            ok = !json_object_set_new(planned, name, json_true()) &&
                 !json_array_append_new(hosts, json_string(name));
    }
    json_t *answer =
        ok ? json_pack("{s:[s], s:O}", "pools", pool->policy->name, "hosts", hosts) : NULL;
    json_decref(planned);
    json_decref(hosts);
    return answer;
}

static json_t *decide(fs_cloud *cloud, const nova_offer *offer)
{
    fs_request_state *request = &cloud->requests[0];
    if (offer->from_pool) {
        request->from_pool = &cloud->pools[offer->from_pool - cloud->policy->pools];
        request->from = &offer->from;
    }
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        pool->not_offered = !fs_names_has(&offer->pools, pool->policy->name);
        if (!pool->not_offered && !fs_group_user_open(pool, request->owner))
            return NULL;
    }
    cloud->is_partial = offer->partial;
    if (offer->replay_pool)
        return decide_replay(cloud, request, offer);
    return offer->move ? decide_move(cloud, request) : decide_newcomer(cloud, request, offer);
}

static bool build(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                  const fs_node *totals)
{
    /* With tallies, the snapshot's servers are newer than what the last round has found spare. */
    if (!fs_cloud_lay_out(cloud, policy, snapshot, true, totals->arena) ||
        !(totals->json ? fs_totals_read(cloud, totals)
                       : fs_cloud_guarantee(cloud) && fs_cloud_fill(cloud)))
        return false;
    for (size_t p = 0; snapshot->saving_count && p < policy->pool_count; p++)
        if (!fs_group_user_open(&cloud->pools[p], cloud->requests[0].owner))
            return false;
    fs_restore_for_filter(cloud);
    return !cloud->arena->failed && (!totals->json || fs_cloud_fill(cloud));
}

char *fs_admit(const fs_policy *policy, fs_text snapshot, fs_text offer, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_node root = {0};
    nova_offer offered = {0};
    fs_cloud cloud;
    char *text = NULL;
    if (fs_snapshot_read(&facts, policy, snapshot, &arena) &&
        fs_node_parse(&root, offer, FS_MAX_SNAPSHOT_BYTES, &arena) &&
        read_offer(&root, policy, &facts, &offered) &&
        build(&cloud, policy, &facts, FS_KEY(&root, "tallies")))
        text = fs_dump_new(decide(&cloud, &offered), &arena);
    json_decref(root.json);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}
