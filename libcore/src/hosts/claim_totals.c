/* In the total, a claim counts the servers that still run when it begins, and the peak of the
 * claims before it. Servers are taken out in the order of their ends only until the answer is
 * known, which on a large pool is after a few of them. */
#include "hosts/claim_totals.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"

#include <math.h>

typedef struct {
    const fs_claim *claim;
    bool is_search; /* for the claim's own room, not for what it leaves to those that it binds */
} total_question;

static bool counts_in_total(const void *owner, const void *context)
{
    const fs_claim *other = owner;
    const total_question *it = context;
    const fs_claim *claim = it->claim;
    if (!fs_claim_precedes(other, claim) || (claim->booking && claim->booking == other->booking))
        return false;
    return it->is_search ? fs_claim_binds(other, ((const fs_reservation *)claim)->request->owner)
                         : fs_claim_is_within(claim, other);
}

/* Stores in `held` the most that the claims before this one hold at once during its windows. */
static void find_peak(const fs_claim *claim, int64_t *held)
{
    const fs_amounts *size = claim->size;
    fs_planner_question question = {size, held, fs_claim_times(claim), .counts = counts_in_total,
                                    .context = &(total_question){claim, false}};
    for (size_t i = 0; i < size->count; i++)
        held[i] = 0;
    fs_planner_available(claim->pool->planner, &question, held);
    for (size_t i = 0; i < size->count; i++)
        held[i] = -held[i];
}

static int64_t uncommitted_now(const fs_pool *pool, size_t class)
{
    return pool->capacity[class] - pool->committed[FS_UNLENT][class];
}

/* All that the claim is for, whatever of it a guarantee covers. */
static int64_t amount_of(const fs_claim *claim, size_t item)
{
    int64_t each = claim->size->items[item].value;
    if (claim->kind == FS_RESERVATION)
        return each * ((const fs_reservation *)claim)->request->facts->count;
    int64_t held = claim->given_up * each;
    for (const fs_holding *holding = claim->holdings; holding; holding = holding->next_of_claim)
        held += FS_MAX(holding->held[item], 0);
    return held;
}

/* What the claim adds to the committed room. */
static int64_t growth_of(const fs_future_total *total, const fs_claim *claim, size_t item)
{
    return fs_future_total_growth(total, claim->leaf, claim->size->items[item].class,
                                  amount_of(claim, item));
}

/* How much more a reservation's group could then take out of idle guarantees alone. */
static int64_t guarantee_left(const fs_future_total *total, const fs_claim *claim, size_t item)
{
    size_t c = claim->size->items[item].class;
    int64_t plenty = claim->pool->capacity[c];
    return plenty + growth_of(total, claim, item) -
           fs_future_total_growth(total, claim->leaf, c, amount_of(claim, item) + plenty);
}

/* The first time from the start of `times` at which the claims before a reservation leave it room,
 * if no further server ended. */
static double first_gap(const fs_future_total *total, const fs_claim *claim, fs_times times,
                        double latest)
{
    const fs_amounts *size = claim->size;
    int64_t free[FS_MAX_CLASSES];
    int64_t need[FS_MAX_CLASSES];
    for (size_t i = 0; i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t growth = growth_of(total, claim, i);
        free[i] = total->uncommitted[c];
        need[i] = growth > 0 ? growth : INT64_MIN;
        if (total->used[c] + amount_of(claim, i) > claim->pool->capacity[c] || need[i] > free[i])
            return INFINITY;
    }
    fs_planner_question question = {size, free, times, .counts = counts_in_total,
                                    .context = &(total_question){claim, true}};
    return fs_planner_earliest(claim->pool->planner, &question, need, latest);
}

double fs_total_soonest(const fs_reservation *reservation, double time, double length)
{
    const fs_claim *claim = &reservation->claim;
    if (!claim->pool->is_tight)
        return time;
    fs_future_total total;
    for (bool ok = fs_future_total_open(&total, claim->pool); ok && !isinf(time);) {
        double next_end = fs_future_total_next_end(&total);
        double gap =
            first_gap(&total, claim, (fs_times){time, time + length, NULL}, fmax(next_end, time));
        if (gap <= time || gap < next_end) {
            time = gap;
            break;
        }
        time = fmax(time, next_end);
        if (!isinf(time))
            fs_future_total_end_next(&total);
    }
    fs_future_total_close(&total);
    return time;
}

/* What must come free on its hosts before a claim without a date can start. */
static int64_t awaited(const fs_claim *claim, size_t item)
{
    size_t c = claim->size->items[item].class;
    int64_t sum = 0;
    for (const fs_holding *it = claim->holdings; claim->has_no_date && it; it = it->next_of_claim) {
        int64_t leaving = 0;
        for (const fs_run *run = it->host->runs; run; run = run->next)
            if (!run->is_taken && fs_claim_meets(claim, run) && fs_holding_waits_for(it, run))
                leaving += fs_amounts_get(&run->spec->resources, c);
        sum += FS_MAX(leaving, it->held[item] - (it->host->capacity[c] - it->host->used[c]));
    }
    return sum;
}

static void take_out_preemptibles(fs_future_total *total, double after, int64_t times)
{
    const fs_pool *pool = total->pool;
    for (size_t place = 0; pool->preemptible_count && place < pool->own.count; place++)
        for (const fs_preemptible *server = fs_pool_host(pool, place)->preemptibles; server;
             server = server->next)
            if (server->run->is_preemptible && server->run->end > after)
                fs_future_total_take_out(total, server->run, times);
    pool->cloud->effort += (int64_t)pool->preemptible_count / 4;
}

static bool has_enough(const fs_future_total *total, const fs_amounts *size, const int64_t *enough)
{
    for (size_t i = 0; i < size->count; i++)
        if (total->uncommitted[size->items[i].class] < enough[i])
            return false;
    return true;
}

/* What the hosts lack for a booking together with its holder's idle guarantee, if it has one. */
static int64_t lack_of_holder(const fs_future_total *total, const fs_claim *claim, size_t class,
                              int64_t spare)
{
    const fs_pool *pool = claim->pool;
    int64_t own = fs_future_total_idle(total, pool->usages[claim->booking->group], class);
    int64_t left = spare + pool->headroom[class] - own;
    for (const fs_group_usage *top = pool->first_usage; own && top; top = top->next_sibling)
        left += fs_future_total_idle(total, top, class);
    return own ? FS_MAX(-left, 0) : 0;
}

/* Each array has an entry per item of the claim's size. All but `spare` may be NULL. */
typedef struct {
    bool without_preemptibles;
    bool in_full; /* count on past what is uncommitted now, which is all that anyone could use */
    int64_t *spare, *held, *guarantee_spare, *lack;
} tally;

/* `total` must not be past the claim's beginning. */
static void count_spare(fs_future_total *total, const fs_claim *claim, const tally *out)
{
    const fs_amounts *size = claim->size;
    int64_t earlier[FS_MAX_CLASSES];
    int64_t enough[FS_MAX_CLASSES];
    find_peak(claim, earlier);
    for (size_t i = 0; i < size->count; i++)
        enough[i] = out->in_full ? INT64_MAX
                                 : FS_MAX(uncommitted_now(claim->pool, size->items[i].class), 0) +
                                       earlier[i] + growth_of(total, claim, i);
    while (fs_future_total_next_end(total) <= claim->from && total->ahead.count &&
           !has_enough(total, size, enough))
        fs_future_total_end_next(total);
    bool without_preemptibles = out->without_preemptibles && !has_enough(total, size, enough);
    if (without_preemptibles)
        take_out_preemptibles(total, claim->from, 1);
    for (size_t i = 0; i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t held = growth_of(total, claim, i);
        out->spare[i] = total->uncommitted[c] + awaited(claim, i) - earlier[i] - held;
        if (out->held)
            out->held[i] = held;
        if (out->guarantee_spare)
            out->guarantee_spare[i] = guarantee_left(total, claim, i);
        if (out->lack)
            out->lack[i] = out->spare[i] < 0 ? lack_of_holder(total, claim, c, out->spare[i]) : 0;
    }
    if (without_preemptibles)
        take_out_preemptibles(total, claim->from, -1);
}

static void count_afresh(const fs_claim *claim, const tally *out)
{
    fs_future_total total;
    for (size_t i = 0; i < claim->size->count; i++)
        out->spare[i] = 0;
    if (fs_future_total_open(&total, claim->pool))
        count_spare(&total, claim, out);
    fs_future_total_close(&total);
}

static tally tally_for(const fs_claim *claim)
{
    return (tally){claim->admits_preemptible, .spare = claim->total_spare,
                   .held = claim->total_held, .guarantee_spare = claim->guarantee_spare};
}

void fs_totals_recount(fs_pool *pool)
{
    for (fs_reservation *it = NULL; pool->is_tight && (it = fs_reservation_next(pool, it));) {
        fs_claim *claim = &it->claim;
        tally out = tally_for(claim);
        fs_claim_set_total(claim, claim->holdings != NULL);
        if (claim->has_total)
            count_afresh(claim, &out);
    }
}

/* Bookings are in the order of their beginnings, so one walk through the ends serves them all. */
void fs_totals_recount_all(fs_pool *pool)
{
    if (!pool->is_tight || !pool->claims)
        return;
    fs_future_total total;
    bool ok = fs_future_total_open(&total, pool);
    fs_planner_clear(pool->planner);
    for (fs_claim *claim = pool->claims; claim; claim = claim->next)
        claim->has_total = false;
    for (fs_claim *claim = pool->claims; ok && claim && claim->booking; claim = claim->next) {
        tally out = tally_for(claim);
        if (claim->holdings || claim->given_up)
            count_spare(&total, claim, &out);
        fs_claim_set_total(claim, claim->holdings || claim->given_up);
    }
    fs_future_total_close(&total);
    fs_totals_recount(pool);
}

void fs_total_spare_in_full(const fs_claim *claim, int64_t *spare)
{
    count_afresh(claim, &(tally){claim->admits_preemptible, true, .spare = spare});
}

void fs_total_spare_in(fs_future_total *total, const fs_claim *claim, int64_t *spare)
{
    count_spare(total, claim, &(tally){.in_full = true, .spare = spare});
}

bool fs_total_is_free(const fs_claim *claim)
{
    int64_t earlier[FS_MAX_CLASSES];
    find_peak(claim, earlier);
    for (size_t i = 0; i < claim->size->count; i++)
        if (earlier[i] + amount_of(claim, i) >
            uncommitted_now(claim->pool, claim->size->items[i].class))
            return false;
    return true;
}

static bool is_any_negative(const int64_t *amounts, size_t items)
{
    for (size_t i = 0; i < items; i++)
        if (amounts[i] < 0)
            return true;
    return false;
}

bool fs_total_is_short(const fs_claim *claim)
{
    bool is_short = claim->has_total && is_any_negative(claim->total_spare, claim->size->count);
    if (!is_short || claim->admits_preemptible)
        return is_short;
    int64_t spare[FS_MAX_CLASSES];
    count_afresh(claim, &(tally){true, .spare = spare});
    return is_any_negative(spare, claim->size->count);
}

static bool has_guarantee(const fs_claim *claim)
{
    const fs_group_usage *holder = claim->pool->usages[claim->booking->group];
    for (size_t i = 0; holder && i < claim->size->count; i++)
        if (holder->guarantee[claim->size->items[i].class] > 0)
            return true;
    return false;
}

static void make_way(fs_future_total *total, fs_claim *claim)
{
    const fs_amounts *size = claim->size;
    int64_t spare[FS_MAX_CLASSES];
    int64_t lack[FS_MAX_CLASSES];
    int64_t missing = fs_claim_missing(claim);
    int64_t servers = 0;
    claim->given_up = missing;
    if (has_guarantee(claim)) {
        count_spare(total, claim, &(tally){true, .spare = spare, .lack = lack});
        for (size_t i = 0; i < size->count; i++)
            servers = FS_MAX(servers, (lack[i] + size->items[i].value - 1) / size->items[i].value);
    }
    servers = FS_MIN(servers, missing);
    for (size_t i = 0; i < size->count; i++)
        claim->total_held[i] = amount_of(claim, i) - servers * size->items[i].value;
    claim->given_up = servers;
    fs_claim_set_total(claim, true);
}

void fs_totals_make_way(fs_pool *pool)
{
    if (!pool->policy->has_guarantees || !pool->claims)
        return;
    fs_future_total total;
    bool ok = fs_future_total_open(&total, pool);
    for (fs_claim *claim = pool->claims; ok && claim && claim->booking; claim = claim->next)
        make_way(&total, claim);
    fs_future_total_close(&total);
}

const fs_claim *fs_totals_in_the_way(const fs_run *run, int64_t count, const fs_claim *own,
                                     unsigned ignored)
{
    const fs_group_usage *leaf = run->pool->usages[run->owner->group];
    for (const fs_claim *claim = run->pool->claims; claim && claim != own; claim = claim->next) {
        if (!claim->has_total || (claim->kind & ignored) || !fs_claim_meets(claim, run) ||
            !fs_claim_binds(claim, run->owner))
            continue;
        for (size_t i = 0; i < claim->size->count; i++) {
            size_t c = claim->size->items[i].class;
            if (fs_booking_holds(run->booking, c))
                continue;
            int64_t growth = fs_committed_growth(leaf, NULL, FS_UNLENT, c,
                                                 count * fs_amounts_get(&run->spec->resources, c));
            int64_t shared = fs_claim_shared_growth(
                claim, leaf, c, count * fs_amounts_get(&run->spec->resources, c));
            if ((growth > 0 && growth > claim->total_spare[i]) ||
                (shared > 0 &&
                 shared > FS_MAX(claim->total_spare[i], 0) + claim->guarantee_spare[i]))
                return claim;
        }
    }
    return NULL;
}
