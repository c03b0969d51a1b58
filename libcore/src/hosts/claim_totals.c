/* The end of a server frees room in the total only as far as no guarantee keeps it. So servers are
 * really taken out of the committed room, in the order of their ends, and put back afterwards. That
 * stops as soon as the answer is known, which on a large pool is after a few of them. */
#include "hosts/claim_totals.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"

#include <math.h>

typedef struct {
    fs_pool *pool;
    const fs_claim *claim;
    fs_heap *ahead; /* the slots of the pool's ends that come next */
    size_t ended;
    int64_t freed[FS_MAX_CLASSES]; /* per item of the claim's size, kept by a guarantee or not */
} walk;

static void look_at(const walk *it, size_t slot)
{
    const fs_heap *ends = &it->pool->ends;
    if (slot < ends->count)
        fs_heap_push(it->ahead,
                     (fs_heap_entry){ends->entries[slot].key, slot, ends->entries[slot].item, NULL},
                     it->pool->cloud->arena);
}

static void rewind_walk(walk *it)
{
    it->ahead->count = it->ended = 0;
    look_at(it, 0);
}

static void begin(walk *it, const fs_claim *claim)
{
    it->pool = claim->pool;
    it->claim = claim;
    it->ahead = &claim->cloud->end_heap;
    for (size_t i = 0; i < claim->size->count; i++)
        it->freed[i] = 0;
    rewind_walk(it);
}

static void count_out(walk *it, const fs_run *run, int64_t times)
{
    const fs_amounts *size = it->claim->size;
    for (size_t i = 0; !run->is_taken && i < size->count; i++) {
        int64_t amount = times * fs_amounts_get(&run->spec->resources, size->items[i].class);
        it->freed[i] += amount;
        if (amount)
            fs_committed_add(it->pool, it->pool->usages[run->owner->group], size->items[i].class,
                             -amount);
    }
}

static void step(walk *it, int64_t times)
{
    fs_heap_entry next = fs_heap_take(it->ahead, 0);
    look_at(it, 2 * next.tie + 1);
    look_at(it, 2 * next.tie + 2);
    count_out(it, next.item, times);
    it->ended++;
    it->pool->cloud->effort++;
}

static void finish(walk *it)
{
    size_t ended = it->ended;
    rewind_walk(it);
    while (it->ended < ended && it->ahead->count)
        step(it, -1);
}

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

/* Stores in `held` the most that the claims before this one hold at once during those times. */
static void find_peak(const total_question *it, fs_times times, int64_t *held)
{
    const fs_amounts *size = it->claim->size;
    for (size_t i = 0; i < size->count; i++)
        held[i] = 0;
    fs_planner_available(
        it->claim->pool->planner,
        &(fs_planner_question){size, held, times, .counts = counts_in_total, .context = it}, held);
    for (size_t i = 0; i < size->count; i++)
        held[i] = -held[i];
}

static void add_earlier(const fs_claim *claim, int64_t *held)
{
    find_peak(&(total_question){claim, false}, fs_claim_times(claim), held);
}

static int64_t uncommitted(const fs_pool *pool, size_t class)
{
    return pool->capacity[class] - pool->committed[FS_UNLENT][class];
}

/* What the claim itself adds to the committed room. */
static int64_t growth_of(const fs_claim *claim, size_t item)
{
    const fs_amount *need = &claim->size->items[item];
    const fs_request_state *request =
        claim->kind == FS_RESERVATION ? ((const fs_reservation *)claim)->request : NULL;
    if (request)
        return fs_committed_growth(claim->pool->usages[request->owner->group], NULL, FS_UNLENT,
                                   need->class, need->value * request->facts->count);
    int64_t held = claim->given_up * need->value;
    for (const fs_holding *holding = claim->holdings; holding; holding = holding->next_of_claim)
        held += FS_MAX(holding->held[item], 0);
    return held;
}

/* How much more a reservation's group could then take out of idle guarantees alone. */
static int64_t guarantee_left(const fs_claim *claim, size_t item, int64_t growth)
{
    const fs_amount *need = &claim->size->items[item];
    if (!claim->leaf)
        return 0;
    int64_t plenty = claim->pool->capacity[need->class];
    int64_t own = need->value * ((const fs_reservation *)claim)->request->facts->count;
    return plenty + growth -
           fs_committed_growth(claim->leaf, NULL, FS_UNLENT, need->class, own + plenty);
}

/* The first time from `time` on at which the claims before a reservation leave it room in the
 * total, if no further server ended. */
static double first_gap(const walk *it, double time, double length, double latest)
{
    const fs_pool *pool = it->pool;
    const fs_amounts *size = it->claim->size;
    int64_t count = ((const fs_reservation *)it->claim)->request->facts->count;
    int64_t free[FS_MAX_CLASSES];
    int64_t need[FS_MAX_CLASSES];
    for (size_t i = 0; i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t growth = growth_of(it->claim, i);
        free[i] = uncommitted(pool, c);
        need[i] = growth > 0 ? growth : INT64_MIN;
        if (pool->used[c] - it->freed[i] + size->items[i].value * count > pool->capacity[c] ||
            need[i] > free[i])
            return INFINITY;
    }
    fs_planner_question question = {size,
                                    free,
                                    {time, time + length, NULL},
                                    .counts = counts_in_total,
                                    .context = &(total_question){it->claim, true}};
    return fs_planner_earliest(pool->planner, &question, need, latest);
}

double fs_total_soonest(const fs_reservation *reservation, double time, double length)
{
    if (!reservation->claim.pool->is_tight)
        return time;
    walk it;
    begin(&it, &reservation->claim);
    while (!isinf(time)) {
        double next_end = fs_heap_first(it.ahead);
        double gap = first_gap(&it, time, length, fmax(next_end, time));
        if (gap <= time || gap < next_end) {
            time = gap;
            break;
        }
        time = fmax(time, next_end);
        if (it.ahead->count)
            step(&it, 1);
    }
    finish(&it);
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

static void count_out_preemptibles(walk *it, int64_t times)
{
    for (size_t place = 0; it->pool->preemptible_count && place < it->pool->own.count; place++)
        for (const fs_preemptible *server = fs_pool_host(it->pool, place)->preemptibles; server;
             server = server->next)
            if (server->run->is_preemptible && server->run->end > it->claim->from)
                count_out(it, server->run, times);
    it->pool->cloud->effort += (int64_t)it->pool->preemptible_count / 4;
}

/* More than is uncommitted now is of no use to anyone, so the walk stops there. */
static bool has_plenty(const walk *it, const int64_t *enough)
{
    for (size_t i = 0; i < it->claim->size->count; i++)
        if (uncommitted(it->pool, it->claim->size->items[i].class) < enough[i])
            return false;
    return true;
}

/* Of the guarantees of a group and those below it, what is neither used nor lent. */
static int64_t idle_in(const fs_group_usage *usage, size_t class)
{
    int64_t idle = usage->terms->lend
                       ? 0
                       : FS_MAX(usage->stated[class] - usage->committed_below[FS_UNLENT][class], 0);
    for (const fs_group_usage *child = usage->first_child; child; child = child->next_sibling)
        idle += idle_in(child, class);
    return idle;
}

/* What the hosts lack for a booking together with its holder's idle guarantee, if it has one. */
static int64_t lack_of_holder(const fs_claim *claim, size_t class, int64_t spare)
{
    const fs_pool *pool = claim->pool;
    int64_t own = idle_in(pool->usages[claim->booking->group], class);
    int64_t left = spare + pool->headroom[class] - own;
    for (const fs_group_usage *top = pool->first_usage; own && top; top = top->next_sibling)
        left += idle_in(top, class);
    return own ? FS_MAX(-left, 0) : 0;
}

/* Unless it is NULL, `lack` gets that. */
static void find_spare(const fs_claim *claim, bool without_preemptibles, bool in_full,
                       int64_t *held, int64_t *spare, int64_t *lack)
{
    const fs_amounts *size = claim->size;
    int64_t earlier[FS_MAX_CLASSES];
    int64_t enough[FS_MAX_CLASSES] = {0};
    add_earlier(claim, earlier);
    for (size_t i = 0; i < size->count; i++)
        enough[i] = in_full ? INT64_MAX
                            : FS_MAX(uncommitted(claim->pool, size->items[i].class), 0) +
                                  earlier[i] + growth_of(claim, i);
    walk it;
    begin(&it, claim);
    while (fs_heap_first(it.ahead) <= claim->from && !has_plenty(&it, enough))
        step(&it, 1);
    without_preemptibles &= !has_plenty(&it, enough);
    if (without_preemptibles)
        count_out_preemptibles(&it, 1);
    for (size_t i = 0; i < size->count; i++) {
        held[i] = growth_of(claim, i);
        if (held == claim->total_held)
            claim->guarantee_spare[i] = guarantee_left(claim, i, held[i]);
        spare[i] = uncommitted(claim->pool, size->items[i].class) + awaited(claim, i) - earlier[i] -
                   held[i];
        if (lack)
            lack[i] = spare[i] < 0 ? lack_of_holder(claim, size->items[i].class, spare[i]) : 0;
    }
    if (without_preemptibles)
        count_out_preemptibles(&it, -1);
    finish(&it);
}

static void add_to_total(const fs_claim *claim)
{
    fs_planner_add(
        fs_cloud_planner(claim->cloud, &claim->pool->planner),
        &(fs_planner_span){claim, fs_claim_times(claim), claim->size, claim->total_held});
}

void fs_totals_recount(fs_pool *pool)
{
    if (!pool->is_tight)
        return;
    fs_planner_clear(pool->planner);
    for (fs_claim *claim = pool->claims; claim; claim = claim->next) {
        claim->has_total = claim->holdings || claim->given_up;
        if (!claim->has_total)
            continue;
        find_spare(claim, claim->admits_preemptible, false, claim->total_held, claim->total_spare,
                   NULL);
        add_to_total(claim);
    }
}

void fs_total_spare_in_full(const fs_claim *claim, int64_t *spare)
{
    int64_t held[FS_MAX_CLASSES];
    find_spare(claim, claim->admits_preemptible, true, held, spare, NULL);
}

bool fs_total_is_free(const fs_claim *claim)
{
    int64_t earlier[FS_MAX_CLASSES];
    add_earlier(claim, earlier);
    for (size_t i = 0; i < claim->size->count; i++)
        if (earlier[i] + growth_of(claim, i) >
            uncommitted(claim->pool, claim->size->items[i].class))
            return false;
    return true;
}

bool fs_total_is_short(const fs_claim *claim)
{
    int64_t held[FS_MAX_CLASSES];
    int64_t spare[FS_MAX_CLASSES] = {0};
    bool is_short = false;
    if (claim->has_total)
        find_spare(claim, true, false, held, spare, NULL);
    for (size_t i = 0; claim->has_total && i < claim->size->count; i++)
        is_short |= spare[i] < 0;
    return is_short;
}

void fs_total_make_way(fs_claim *claim, int64_t missing)
{
    const fs_amounts *size = claim->size;
    const fs_group_usage *holder = claim->pool->usages[claim->booking->group];
    bool has_guarantee = false;
    for (size_t i = 0; holder && i < size->count; i++)
        has_guarantee |= holder->guarantee[size->items[i].class] > 0;
    int64_t held[FS_MAX_CLASSES];
    int64_t spare[FS_MAX_CLASSES];
    int64_t lack[FS_MAX_CLASSES] = {0};
    int64_t servers = 0;
    claim->given_up = missing;
    if (has_guarantee)
        find_spare(claim, true, false, held, spare, lack);
    for (size_t i = 0; i < size->count; i++)
        servers = FS_MAX(servers, (lack[i] + size->items[i].value - 1) / size->items[i].value);
    servers = FS_MIN(servers, missing);
    for (size_t i = 0; i < size->count; i++)
        claim->total_held[i] = growth_of(claim, i) - servers * size->items[i].value;
    claim->has_total = true;
    add_to_total(claim);
    claim->given_up = servers;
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
