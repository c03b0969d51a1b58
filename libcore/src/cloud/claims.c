#include "cloud/claims.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/terms.h"

#include <math.h>
#include <string.h>

bool fs_claim_init(fs_claim *claim, fs_cloud *cloud, fs_claim_kind kind, size_t number)
{
    int64_t *amounts = claim->total_held ? claim->total_held : fs_cloud_new_amounts(cloud, 3);
    *claim = (fs_claim){kind, number, cloud, .total_held = amounts,
                        .total_spare = amounts ? amounts + cloud->classes : NULL};
    claim->guarantee_spare = amounts ? amounts + 2 * cloud->classes : NULL;
    return amounts != NULL;
}

bool fs_claim_precedes(const fs_claim *a, const fs_claim *b)
{
    if (a->kind != b->kind)
        return a->kind < b->kind;
    return a->kind == FS_BOOKING && a->from != b->from ? a->from < b->from : a->number < b->number;
}

double fs_claim_lag(const fs_claim *claim)
{
    return claim->kind == FS_DRAIN
               ? 0
               : fs_end_lag(claim->cloud, claim->booking->facts->at_end == FS_YIELD);
}

static double next_start(const void *rule, double time)
{
    const fs_schedule *schedule = rule;
    return fs_schedule_next(schedule, time + (double)schedule->length);
}

static double next_shift(const void *clock, double time)
{
    const fs_zone *zone = clock;
    for (size_t i = 1; i < zone->count; i++)
        if ((double)zone->offsets[i].from > time)
            return (double)zone->offsets[i].from;
    return INFINITY;
}

static double drift_of(const fs_zone *zone)
{
    int64_t least = zone ? zone->offsets[0].offset : 0;
    int64_t most = least;
    for (size_t i = 1; zone && i < zone->count; i++) {
        least = FS_MIN(least, zone->offsets[i].offset);
        most = FS_MAX(most, zone->offsets[i].offset);
    }
    return (double)(most - least);
}

fs_recurrence fs_booking_recurrence(const fs_booking_state *booking, double lag)
{
    const fs_cloud *cloud = booking->open.cloud;
    const fs_schedule *schedule = &booking->facts->schedule;
    fs_recurrence it = {
        .next = next_start,
        .next_shift = next_shift,
        .rule = schedule,
        .period = schedule->repeat == FS_EACH_DAY ? FS_DAY : FS_WEEK,
        .origin = cloud->epoch,
        .length = (double)schedule->length + lag,
        .last = schedule->last == FS_UNLIMITED ? INFINITY : (double)schedule->last - cloud->epoch,
        .clock = schedule->zone,
        .drift = drift_of(schedule->zone)};
    fs_recurrence_index(&it, fs_schedule_next(schedule, cloud->epoch + cloud->now) - cloud->epoch);
    return it;
}

double fs_claim_next_end(const fs_claim *claim, double time)
{
    fs_times times = fs_claim_times(claim);
    return fs_times_window(&times, time).until;
}

bool fs_claim_binds(const fs_claim *claim, const fs_group_user *owner)
{
    return !claim->scope ||
           (owner && (!claim->scope_user || claim->scope_user == owner->user_balance) &&
            fs_group_usage_is_below(claim->pool->usages[owner->group], claim->scope->index));
}

bool fs_claim_is_within(const fs_claim *claim, const fs_claim *wider)
{
    return !wider->scope ||
           (claim->scope && (!wider->scope_user || wider->scope_user == claim->scope_user) &&
            fs_group_usage_is_below(claim->scope, wider->scope->index));
}

bool fs_claim_meets(const fs_claim *claim, const fs_run *run)
{
    if (run->booking && run->booking == claim->booking)
        return claim == &claim->booking->open;
    if (claim->kind == FS_DRAIN && run->yields)
        return !isinf(claim->from);
    return run->end > claim->from && !(claim->admits_preemptible && run->is_preemptible);
}

size_t fs_claim_item(const fs_claim *claim, size_t class)
{
    for (size_t i = 0; i < claim->size->count; i++)
        if (claim->size->items[i].class == class)
            return i;
    return FS_ABSENT;
}

bool fs_booking_holds(const fs_booking_state *booking, size_t class)
{
    return booking && fs_amounts_get(&booking->size, class);
}

bool fs_holding_waits_for(const fs_holding *holding, const fs_run *run)
{
    const fs_amounts *size = holding->claim->size;
    for (size_t i = 0; holding->claim->has_no_date && i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t used = fs_amounts_get(&run->spec->resources, c);
        if (used && used + holding->held[i] > holding->host->capacity[c])
            return true;
    }
    return false;
}

fs_holding *fs_holding_of(const fs_claim *claim, const fs_host *host)
{
    fs_holding *holding = host->holdings;
    while (holding && holding->claim != claim)
        holding = holding->next_on_host;
    return holding;
}

static void add_span(const fs_holding *holding)
{
    const fs_claim *claim = holding->claim;
    fs_planner_add(fs_cloud_planner(claim->cloud, &holding->host->planner),
                   &(fs_planner_span){claim, fs_claim_times(claim),
                                      claim->kind == FS_DRAIN ? NULL : claim->size, holding->held});
    holding->host->version++;
}

static fs_holding *new_holding(fs_claim *claim, fs_host *host)
{
    fs_cloud *cloud = claim->cloud;
    fs_holding *it =
        cloud->spare_holdings ? cloud->spare_holdings : FS_NEW(cloud->arena, fs_holding, 1);
    int64_t *amounts = it && it->held ? it->held : fs_cloud_new_amounts(cloud, 2);
    if (!it || !amounts)
        return NULL;
    cloud->spare_holdings = it->next_of_claim;
    fs_holding **link = &host->holdings;
    while (*link && claim->kind == FS_RESERVATION && fs_claim_precedes((*link)->claim, claim))
        link = &(*link)->next_on_host;
    *it = (fs_holding){claim, host, 0, amounts, amounts + cloud->classes, *link, claim->holdings};
    memset(amounts, 0, 2 * cloud->classes * sizeof *amounts);
    host->pool->holding_count++;
    add_span(it);
    return *link = claim->holdings = it;
}

fs_holding *fs_claim_hold(fs_claim *claim, fs_host *host, int64_t servers)
{
    fs_holding *holding = fs_holding_of(claim, host);
    if (!holding)
        holding = new_holding(claim, host);
    if (!holding)
        return NULL;
    for (size_t i = 0; i < claim->size->count; i++)
        holding->held[i] += servers * claim->size->items[i].value;
    holding->servers += servers;
    return holding;
}

void fs_claim_set_total(fs_claim *claim, bool has_total)
{
    fs_pool *pool = claim->pool;
    if (claim->has_total)
        fs_planner_remove(pool->planner, claim);
    if (has_total)
        fs_planner_add(
            fs_cloud_planner(claim->cloud, &pool->planner),
            &(fs_planner_span){claim, fs_claim_times(claim), claim->size, claim->total_held});
    claim->has_total = has_total;
}

void fs_claim_reschedule(fs_claim *claim)
{
    for (const fs_holding *it = claim->holdings; it; it = it->next_of_claim) {
        fs_planner_remove(it->host->planner, claim);
        add_span(it);
    }
    fs_claim_set_total(claim, claim->has_total);
}

fs_host *fs_claim_leave_host(fs_claim *claim)
{
    fs_holding *holding = claim->holdings;
    fs_host *host = holding->host;
    fs_holding **link = &host->holdings;
    while (*link != holding)
        link = &(*link)->next_on_host;
    *link = holding->next_on_host;
    claim->holdings = holding->next_of_claim;
    holding->next_of_claim = claim->cloud->spare_holdings;
    claim->cloud->spare_holdings = holding;
    host->pool->holding_count--;
    fs_planner_remove(host->planner, claim);
    fs_host_changed(host, true);
    return host;
}

void fs_claim_drop(fs_claim *claim)
{
    fs_claim_set_total(claim, false);
    claim->given_up = 0;
    while (claim->holdings)
        fs_claim_leave_host(claim);
}

int64_t fs_claim_missing(const fs_claim *claim)
{
    int64_t missing = isinf(claim->from) || claim->kind == FS_DRAIN
                          ? 0
                          : claim->booking->facts->count - claim->given_up;
    for (const fs_holding *it = claim->holdings; it; it = it->next_of_claim)
        missing -= it->servers;
    return FS_MAX(missing, 0);
}

void fs_claim_list(fs_claim *claim)
{
    if (!claim->pool)
        return;
    fs_claim **link = &claim->pool->claims;
    while (*link && fs_claim_precedes(*link, claim))
        link = &(*link)->next;
    claim->next = *link;
    *link = claim;
}

void fs_claim_unlist(const fs_claim *claim)
{
    fs_claim **link = claim->pool ? &claim->pool->claims : NULL;
    while (link && *link && *link != claim)
        link = &(*link)->next;
    if (link && *link)
        *link = claim->next;
}

fs_reservation *fs_reservation_next(const fs_pool *pool, const fs_reservation *after)
{
    fs_claim *claim = after ? after->claim.next : pool->claims;
    while (claim && claim->kind != FS_RESERVATION)
        claim = claim->next;
    return (fs_reservation *)claim;
}

/* Booked room has been counted by its own claim and by those after it. */
bool fs_claim_has_counted(const fs_claim *claim, const fs_run *run, size_t class)
{
    const fs_claim *booked = run->booking ? &run->booking->open : NULL;
    return booked && !fs_claim_precedes(claim, booked) &&
           fs_claim_item(booked, class) != FS_ABSENT &&
           (claim == booked || (claim->booking != run->booking && claim->from < booked->until));
}

int64_t fs_claim_shared_growth(const fs_claim *claim, const fs_group_usage *leaf, size_t class,
                               int64_t more)
{
    const fs_group_usage *common = claim->leaf && claim->pool->policy->has_guarantees ? leaf : NULL;
    while (common && !fs_group_usage_is_below(claim->leaf, common->index))
        common = common->parent;
    return common ? fs_committed_growth(leaf, common, FS_UNLENT, class, more) : 0;
}

void fs_holdings_charge(const fs_run *run, int64_t times)
{
    for (fs_holding *it = run->host->holdings; it; it = it->next_on_host) {
        const fs_claim *claim = it->claim;
        bool is_own = run->booking && claim == &run->booking->open;
        if (!fs_claim_meets(claim, run) || fs_holding_waits_for(it, run))
            continue;
        for (size_t i = 0; i < claim->size->count; i++) {
            size_t c = claim->size->items[i].class;
            if (is_own || !fs_claim_has_counted(claim, run, c))
                (is_own ? it->held : it->spare)[i] -=
                    times * fs_amounts_get(&run->spec->resources, c);
        }
    }
}
