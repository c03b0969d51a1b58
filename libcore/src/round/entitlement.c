/* A server is covered if it is inside a guarantee, wholly or in the classes that are lacking. The
 * request and the victim are judged alike, the victim as if it asked to start again.
 *
 *   A covered request takes a server with less cover. A guarantee that a parent only inherits is
 *     the lesser cover, so an idle sibling shields no borrower from a guarantee's owner.
 *   If neither is covered, the request's group must stand better now and no worse afterwards, and
 *     the victim's group must still reach its guarantee, in each lacking class that it gives up.
 *
 * A request with a reservation may also take any server whose term is over, among the
 * servers that the reservation binds.
 *
 * Any request of another user may take an idle server, unless that is within an unlent guarantee
 * which the request is not under.
 *
 * So neither a victim nor another request under its guarantee gains the right to take the room
 * straight back, and equals never evict each other.
 */
#include "round/entitlement.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/preemptible.h"
#include "cloud/spans.h"
#include "cloud/standing.h"

typedef enum { NOT_COVERED, BY_INHERITED, BY_STATED } cover;

void fs_shortage_init(fs_shortage *shortage, const fs_pool *pool, const fs_request_state *request)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    *shortage = (fs_shortage){.pool = pool, .request = request};
    for (size_t i = 0; i < resources->count; i++)
        shortage->in_totals[resources->items[i].class] =
            fs_admit_is_short(pool, request, &resources->items[i]);
}

static void lack_everything(fs_shortage *shortage)
{
    const fs_amounts *resources = &shortage->request->facts->spec.resources;
    for (size_t i = 0; i < resources->count; i++)
        shortage->lacking[resources->items[i].class] = true;
}

/* Whether the host lacked the class before the request took any victim, for as many of the
 * request's servers as the empty host could hold. */
static bool host_lacks(const fs_host *host, const fs_request_state *request, const fs_amount *need)
{
    int64_t room = host->capacity[need->class] - host->used[need->class];
    for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        if (victim->host == host && victim->taken)
            room -= fs_amounts_get(&victim->spec->resources, need->class);
    return room < need->value * fs_host_slots(host, request, FS_EVER);
}

void fs_shortage_at(fs_shortage *shortage, const fs_host *host)
{
    const fs_amounts *resources = &shortage->request->facts->spec.resources;
    bool any = false;
    for (const fs_amount *need = resources->items; need < resources->items + resources->count;
         need++) {
        shortage->lacking[need->class] =
            shortage->in_totals[need->class] || (host && host_lacks(host, shortage->request, need));
        any |= shortage->lacking[need->class];
    }
    if (!any)
        lack_everything(shortage);
}

static cover cover_by(const fs_shortage *shortage, const fs_group_usage *usage,
                      const fs_amounts *resources, int64_t count)
{
    bool lacks_guaranteed = false;
    bool lacks_inherited = false;
    bool uses_stated = false;
    for (const fs_amount *need = resources->items; need < resources->items + resources->count;
         need++) {
        size_t c = need->class;
        uses_stated |= usage->stated[c] > 0;
        if (!usage->promised[c] || !shortage->lacking[c])
            continue;
        if (usage->used[c] + need->value * count > usage->guarantee[c])
            return NOT_COVERED;
        lacks_guaranteed = true;
        lacks_inherited |= !usage->stated[c];
    }
    if (!lacks_guaranteed && !fs_is_inside(shortage->pool, usage, resources, count))
        return NOT_COVERED;
    return uses_stated && !lacks_inherited ? BY_STATED : BY_INHERITED;
}

/* The best cover by the guarantee of the leaf or of an ancestor below `top`. */
static cover cover_of(const fs_shortage *shortage, const fs_group_usage *leaf,
                      const fs_group_usage *top, const fs_amounts *resources, int64_t count)
{
    cover best = NOT_COVERED;
    for (const fs_group_usage *at = leaf; shortage->pool->policy->has_guarantees && at != top;
         at = at->parent) {
        cover own = cover_by(shortage, at, resources, count);
        best = FS_MAX(best, own);
    }
    return best;
}

static bool reaches_guarantee(const fs_pool *pool, const fs_group_usage *usage)
{
    bool has_one = false;
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        if (usage->guarantee[c] > 0 && usage->used[c] >= usage->guarantee[c])
            return true;
        has_one |= usage->guarantee[c] > 0;
    }
    return !has_one;
}

static bool keeps_guarantee(const fs_shortage *shortage, const fs_group_usage *usage,
                            const fs_amounts *given_up)
{
    for (size_t i = 0; i < given_up->count; i++) {
        size_t c = given_up->items[i].class;
        if (shortage->lacking[c] && usage->used[c] < usage->guarantee[c])
            return false;
    }
    return reaches_guarantee(shortage->pool, usage);
}

static int compare_standings(const fs_pool *pool, const fs_group_usage *a,
                             const fs_request *request, const fs_group_usage *b)
{
    fs_ratio first = fs_standing(pool, a, request);
    fs_ratio second = fs_standing(pool, b, NULL);
    return fs_ratio_compare(&first, &second);
}

static bool is_in_unlent_guarantee(const fs_group_usage *usage, const fs_preemptible *server)
{
    const fs_amounts *resources = &server->spec->resources;
    bool is_stated = false;
    for (size_t i = 0; i < resources->count; i++)
        is_stated |= usage->stated[resources->items[i].class] > 0;
    return is_stated && !usage->settings->lend &&
           fs_is_inside(server->host->pool, usage, resources, 1);
}

/* Users without a name are told apart by their groups. */
static bool is_same_user(const fs_group_user *a, const fs_group_user *b)
{
    return *a->user_balance->name ? a->user_balance == b->user_balance : a == b;
}

static bool try_idle(const fs_request_state *request, fs_preemptible *server)
{
    if (server->idle_for <= 0 || is_same_user(request->owner, server->owner))
        return false;
    const fs_pool *pool = server->host->pool;
    fs_preemptible_count_out(server, true);
    for (const fs_group_usage *at = pool->usages[server->owner->group];
         at && !fs_group_usage_is_below(pool->usages[request->owner->group], at->index);
         at = at->parent)
        if (is_in_unlent_guarantee(at, server)) {
            fs_preemptible_count_out(server, false);
            return false;
        }
    return true;
}

static bool try_preemptible(const fs_shortage *shortage, fs_preemptible *server)
{
    const fs_pool *pool = shortage->pool;
    const fs_request *request = shortage->request->facts;
    const fs_group_usage *our_leaf = pool->usages[shortage->request->owner->group];
    const fs_group_usage *their_leaf = pool->usages[server->owner->group];
    const fs_group_usage *ours = our_leaf;
    const fs_group_usage *theirs = their_leaf;
    const fs_reservation *reservation = shortage->request->reservation;
    if (server->has_yielded && reservation && fs_span_binds(&reservation->span, server->owner)) {
        fs_preemptible_count_out(server, true);
        return true;
    }
    if (!fs_group_usage_to_siblings(&ours, &theirs))
        return false;
    const fs_group_usage *top = ours->parent;
    cover our_cover = cover_of(shortage, our_leaf, top, &request->spec.resources, request->count);
    if (!our_cover && compare_standings(pool, ours, NULL, theirs) >= 0)
        return false;
    fs_preemptible_count_out(server, true);
    cover their_cover = cover_of(shortage, their_leaf, top, &server->spec->resources, 1);
    bool is_fair = our_cover > their_cover;
    if (!our_cover && !their_cover) {
        is_fair = compare_standings(pool, ours, request, theirs) <= 0;
        for (const fs_group_usage *at = their_leaf; is_fair && at != top; at = at->parent)
            is_fair = keeps_guarantee(shortage, at, &server->spec->resources);
    }
    if (is_fair && (!server->leaving_for || server->leaving_for == shortage->request))
        server->is_for_guarantee = our_cover || (server->leaving_for && server->is_for_guarantee);
    if (!is_fair)
        fs_preemptible_count_out(server, false);
    return is_fair;
}

bool fs_entitlement_try(const fs_shortage *shortage, fs_preemptible *server)
{
    bool is_idle = try_idle(shortage->request, server);
    bool is_taken = is_idle || (!shortage->takes_only_idle && fs_preemptible_when_busy(server) &&
                                try_preemptible(shortage, server));
    if (is_taken && (!server->leaving_for || server->leaving_for == shortage->request))
        server->is_for_idleness = is_idle;
    return is_taken;
}

bool fs_idle_servers_may_help(const fs_verdict *verdict)
{
    return verdict->need && !verdict->limited && verdict->pool->has_idle_servers;
}

bool fs_entitlement_holds(const fs_request_state *request, fs_preemptible *server)
{
    bool was_taken = server->taken;
    if (was_taken)
        fs_preemptible_count_out(server, false);
    fs_shortage shortage;
    fs_shortage_init(&shortage, server->host->pool, request);
    fs_shortage_at(&shortage, server->host);
    bool is_fair = fs_entitlement_try(&shortage, server);
    if (!is_fair) {
        fs_shortage_at(&shortage, NULL);
        is_fair = fs_entitlement_try(&shortage, server);
    }
    if (!is_fair) {
        lack_everything(&shortage);
        is_fair = fs_entitlement_try(&shortage, server);
    }
    if (server->taken != was_taken)
        fs_preemptible_count_out(server, was_taken);
    return is_fair || server->being_taken;
}
