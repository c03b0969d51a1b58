/* In the total, a span counts the servers that still run when it begins, and the peak of the
 * spans before it. Servers are taken out in the order of their ends only until the answer is
 * known, which on a large pool is after a few of them. */
#include "hosts/span_totals.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"

#include <math.h>

typedef struct {
    const fs_span *span;
    bool is_search; /* for the span's own room, not for what it leaves to those that it binds */
    double from;    /* its beginning, or a later time */
} total_question;

/* Of a loss and a booking, the one that begins later counts the other. So neither binds a server
 * that ends before they meet. */
static bool comes_first(const fs_span *other, const total_question *it)
{
    if (!other->booking || !it->span->booking || other->kind == it->span->kind)
        return fs_span_precedes(other, it->span);
    return other->kind == FS_LOSS ? other->from <= it->from : other->from < it->from;
}

static bool counts_in_total(const void *owner, const void *context)
{
    const fs_span *other = owner;
    const total_question *it = context;
    const fs_span *span = it->span;
    if (!comes_first(other, it) || (span->booking && span->booking == other->booking))
        return false;
    return it->is_search ? fs_span_binds(other, ((const fs_reservation *)span)->request->owner)
                         : fs_span_is_within(span, other);
}

/* Stores in `held` the most that the spans before this one hold at once during `times`, as seen at
 * `from`. */
static void find_peak(const fs_span *span, fs_times times, double from, int64_t *held)
{
    const fs_amounts *size = span->size;
    times.from = from < times.until && !times.repeats ? from : times.from;
    fs_planner_question question = {size, held, times, .counts = counts_in_total,
                                    .context = &(total_question){span, false, from}};
    for (size_t i = 0; i < size->count; i++)
        held[i] = 0;
    fs_planner_available(span->pool->planner, &question, held);
    for (size_t i = 0; i < size->count; i++)
        held[i] = -held[i];
}

static int64_t uncommitted_now(const fs_pool *pool, size_t class)
{
    return pool->capacity[class] - pool->committed[FS_UNLENT][class];
}

/* Whether an earlier drain has the host for all of this loss's time. */
static bool is_lost_already(const fs_span *loss, const fs_host *host)
{
    for (const fs_host_span *it = host->host_spans; it; it = it->next_on_host)
        if (it->span->kind == FS_DRAIN && it->span->booking < loss->booking && !loss->repeats &&
            it->span->from <= loss->from && it->span->until >= loss->until)
            return true;
    return false;
}

/* The room on the drained hosts that no server takes. The headroom is lost first. */
static int64_t lost_to_drain(const fs_span *loss, size_t class)
{
    const fs_host_set *set = loss->booking->hosts;
    int64_t lost = -loss->pool->headroom[class];
    for (size_t i = 0; i < set->count; i++) {
        const fs_host *host = &loss->cloud->hosts[set->hosts[i]];
        if (host->pool != loss->pool || !host->facts->up || is_lost_already(loss, host))
            continue;
        int64_t room = host->capacity[class] - host->used[class];
        for (const fs_run *run = host->runs; run; run = run->next)
            if (run->end <= loss->from && !run->is_taken)
                room += fs_amounts_get(&run->spec->resources, class);
        lost += FS_MAX(room, 0);
    }
    return FS_MAX(lost, 0);
}

/* All that the span is for, whatever of it a guarantee covers. */
static int64_t amount_of(const fs_span *span, size_t item)
{
    int64_t each = span->size->items[item].value;
    if (span->kind == FS_RESERVATION)
        return each * ((const fs_reservation *)span)->request->facts->count;
    if (span->kind == FS_LOSS)
        return lost_to_drain(span, span->size->items[item].class);
    int64_t held = (span->given_up - span->ceded) * each;
    for (const fs_host_span *host_span = span->host_spans; host_span;
         host_span = host_span->next_of_span)
        held += FS_MAX(host_span->held[item], 0);
    return held;
}

/* What the reservations before this one take, during `times`, of the idle guarantees of `group` and
 * above. It counts those whose way up the tree first meets this one's at `group`. */
static int64_t taken_before(const fs_future_total *total, const fs_span *span, size_t class,
                            fs_times times, const fs_group_usage *group)
{
    int64_t taken = 0;
    for (const fs_reservation *it = NULL;
         (it = fs_reservation_next(span->pool, it)) && &it->span != span;) {
        const fs_span *other = &it->span;
        size_t item = other->has_total ? fs_span_item(other, class) : FS_ABSENT;
        if (item == FS_ABSENT || other->from >= times.until || other->until <= times.from ||
            !fs_span_is_within(span, other) || fs_span_common_group(span, other->leaf) != group)
            continue;
        int64_t below =
            fs_future_total_growth(total, other->leaf, group, class, amount_of(other, item));
        taken += FS_MAX(below - other->total_held[item], 0);
    }
    return taken;
}

/* What so much use by the span's group adds to the committed room during `times`. */
static int64_t growth_by(const fs_future_total *total, const fs_span *span, size_t class,
                         fs_times times, int64_t more)
{
    if (fs_future_total_growth(total, span->leaf, NULL, class, more) == more)
        return more;
    int64_t growth = more;
    for (const fs_group_usage *at = span->leaf; at; at = at->parent)
        growth = fs_future_total_growth(total, at, at->parent, class,
                                        growth + taken_before(total, span, class, times, at));
    return FS_MIN(growth, more);
}

static int64_t growth_of(const fs_future_total *total, const fs_span *span, size_t item)
{
    return growth_by(total, span, span->size->items[item].class, fs_span_times(span),
                     amount_of(span, item));
}

/* How much more a reservation's group could then take out of idle guarantees alone. */
static int64_t guarantee_left(const fs_future_total *total, const fs_span *span, size_t item)
{
    size_t c = span->size->items[item].class;
    int64_t plenty = span->pool->capacity[c];
    return plenty + growth_of(total, span, item) -
           growth_by(total, span, c, fs_span_times(span), amount_of(span, item) + plenty);
}

/* The first time from the start of `times` at which the spans before a reservation leave it room,
 * if no further server ended. */
static double first_gap(const fs_future_total *total, const fs_span *span, fs_times times,
                        double latest)
{
    const fs_amounts *size = span->size;
    int64_t free[FS_MAX_CLASSES];
    int64_t need[FS_MAX_CLASSES];
    for (size_t i = 0; i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t growth = growth_by(total, span, c, times, amount_of(span, i));
        free[i] = total->uncommitted[c];
        need[i] = growth > 0 ? growth : INT64_MIN;
        if (total->used[c] + amount_of(span, i) > span->pool->capacity[c] || need[i] > free[i])
            return INFINITY;
    }
    fs_planner_question question = {size, free, times, .counts = counts_in_total,
                                    .context = &(total_question){span, true, span->from}};
    return fs_planner_earliest(span->pool->planner, &question, need, latest);
}

/* Counts only on the servers that end before the reservation begins. */
static double soonest_beside_peak(const fs_span *span, double time, double length)
{
    fs_future_total total;
    for (bool ok = fs_future_total_open(&total, span->pool); ok && !isinf(time);) {
        double next_end = fs_future_total_next_end(&total);
        double gap =
            first_gap(&total, span, (fs_times){time, time + length, NULL}, fmax(next_end, time));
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

static bool has_gap(const fs_future_total *total, const fs_span *span, double from, double until)
{
    return first_gap(total, span, (fs_times){from, until, NULL}, from) == from;
}

/* Also counts on the servers that end while the reservation runs. */
static bool has_room_throughout(const fs_span *span, double from, double until)
{
    fs_future_total total;
    bool has_room = fs_future_total_open(&total, span->pool);
    while (has_room) {
        while (total.ahead.count && fs_future_total_next_end(&total) <= from)
            fs_future_total_end_next(&total);
        if (has_gap(&total, span, from, until))
            break;
        double next_end = fs_future_total_next_end(&total);
        has_room = next_end < until && has_gap(&total, span, from, next_end);
        from = next_end;
    }
    fs_future_total_close(&total);
    return has_room;
}

/* The quick search may lose a date when a span before this one turns into a running server, so
 * that date gets a closer look. */
double fs_total_soonest(const fs_reservation *reservation, double time, double length)
{
    const fs_span *span = &reservation->span;
    if (!span->pool->is_tight)
        return time;
    double soonest = soonest_beside_peak(span, time, length);
    double date = fs_reservation_date(reservation);
    return time <= date && date < soonest && has_room_throughout(span, date, date + length)
               ? date
               : soonest;
}

/* What must come free on its hosts before a span without a date can start. */
static int64_t awaited(const fs_span *span, size_t item)
{
    size_t c = span->size->items[item].class;
    int64_t sum = 0;
    for (const fs_host_span *it = span->host_spans; span->has_no_date && it;
         it = it->next_of_span) {
        int64_t leaving = 0;
        for (const fs_run *run = it->host->runs; run; run = run->next)
            if (!run->is_taken && fs_span_meets(span, run) && fs_host_span_waits_for(it, run))
                leaving += fs_amounts_get(&run->spec->resources, c);
        sum += FS_MAX(leaving, it->held[item] - (it->host->capacity[c] - it->host->used[c]));
    }
    return sum;
}

/* Whether the host is drained during the span, by a drain whose first window has begun by `from`.
 */
static bool is_drained(const fs_host *host, const fs_span *span, double from)
{
    fs_times own = fs_span_times(span);
    for (const fs_host_span *it = host->host_spans; it; it = it->next_on_host) {
        fs_times drained = fs_span_times(it->span);
        if (it->span->kind == FS_DRAIN && drained.from <= from && fs_times_may_meet(&own, &drained))
            return true;
    }
    return false;
}

/* The room that a server leaves on a drained host is lost, so preempting it gains nothing. */
static void take_out_preemptibles(fs_future_total *total, const fs_span *span, double after,
                                  int64_t times)
{
    const fs_pool *pool = total->pool;
    bool has_losses = pool->spans && pool->spans->kind == FS_LOSS;
    for (size_t place = 0; pool->preemptible_count && place < pool->own.count; place++) {
        const fs_host *host = fs_pool_host(pool, place);
        if (has_losses && host->preemptibles && is_drained(host, span, after))
            continue;
        for (const fs_preemptible *server = host->preemptibles; server; server = server->next)
            if (server->run->is_preemptible && server->run->end > after &&
                !fs_run_is_booked_at(server->run, after))
                fs_future_total_take_out(total, server->run, times);
    }
    pool->cloud->effort += (int64_t)pool->preemptible_count / 4;
}

static bool has_enough(const fs_future_total *total, const fs_amounts *size, const int64_t *enough)
{
    for (size_t i = 0; i < size->count; i++)
        if (total->uncommitted[size->items[i].class] < enough[i])
            return false;
    return true;
}

static bool is_open_window(const fs_span *span)
{
    return span->kind == FS_BOOKING && span == &span->booking->open;
}

/* Takes the servers of an open window out of the total, or puts them back. */
static void take_out_booked(fs_future_total *total, const fs_span *span, double after,
                            int64_t times)
{
    for (const fs_run *run = is_open_window(span) ? span->booking->runs : NULL; run;
         run = run->next_booked)
        if (!run->is_down && fs_run_frees_room_at(run) > after)
            fs_future_total_take_out(total, run, times);
}

static bool may_fill_guarantees(const fs_span *span)
{
    return span->pool->policy->has_guarantees && is_open_window(span) && span->booking->runs;
}

/* A booking comes on top of its holder's guarantee. So where its servers fill that guarantee, it
 * goes on holding their room. Adds those amounts to `filled`. */
static void find_filled_guarantees(fs_future_total *total, const fs_span *span, double after,
                                   int64_t *filled)
{
    if (!may_fill_guarantees(span))
        return;
    for (const fs_span *it = span->pool->spans; it && it != span; it = it->next)
        take_out_booked(total, it, after, 1);
    for (int64_t times = 1; times >= -1; times -= 2) {
        for (size_t i = 0; i < span->size->count; i++) {
            size_t c = span->size->items[i].class;
            filled[i] += times * (total->used[c] + total->uncommitted[c]);
        }
        take_out_booked(total, span, after, times);
    }
    for (const fs_span *it = span->pool->spans; it && it != span; it = it->next)
        take_out_booked(total, it, after, -1);
}

/* What a booking would take of idle guarantees, its holder's own among them. */
static int64_t taken_from_guarantees(const fs_future_total *total, size_t class, int64_t spare)
{
    const fs_pool *pool = total->pool;
    for (const fs_group_usage *top = pool->first_usage; top; top = top->next_sibling)
        if (fs_future_total_idle(total, top, class) > 0)
            return FS_MAX(-spare - pool->headroom[class], 0);
    return 0;
}

/* Each array has an entry per item of the span's size. All but `spare` may be NULL. */
typedef struct {
    bool without_preemptibles;
    bool in_full; /* count on past what is uncommitted now, which is all that anyone could use */
    int64_t *spare, *held, *guarantee_spare, *peak, *lack;
    double from; /* count from then, if that is after the span's beginning */
} tally;

/* `total` must not be past the span's beginning. */
static void count_spare(fs_future_total *total, const fs_span *span, const tally *out)
{
    const fs_amounts *size = span->size;
    int64_t earlier[FS_MAX_CLASSES];
    int64_t enough[FS_MAX_CLASSES];
    int64_t filled[FS_MAX_CLASSES] = {0};
    double from = fmax(span->from, out->from);
    find_peak(span, fs_span_times(span), from, earlier);
    for (size_t i = 0; i < size->count; i++)
        enough[i] = out->in_full || may_fill_guarantees(span)
                        ? INT64_MAX
                        : FS_MAX(uncommitted_now(span->pool, size->items[i].class), 0) +
                              earlier[i] + growth_of(total, span, i);
    while (fs_future_total_next_end(total) <= from && total->ahead.count &&
           !has_enough(total, size, enough))
        fs_future_total_end_next(total);
    bool without_preemptibles = out->without_preemptibles && !has_enough(total, size, enough);
    if (without_preemptibles)
        take_out_preemptibles(total, span, from, 1);
    find_filled_guarantees(total, span, from, filled);
    for (size_t i = 0; i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t held = growth_of(total, span, i) + filled[i];
        out->spare[i] = total->uncommitted[c] + awaited(span, i) - earlier[i] - held;
        if (out->held)
            out->held[i] = held;
        if (out->guarantee_spare)
            out->guarantee_spare[i] = guarantee_left(total, span, i);
        if (out->peak)
            out->peak[i] = earlier[i];
        if (out->lack)
            out->lack[i] = out->spare[i] < 0 ? taken_from_guarantees(total, c, out->spare[i]) : 0;
    }
    if (without_preemptibles)
        take_out_preemptibles(total, span, from, -1);
}

static void count_afresh(const fs_span *span, const tally *out)
{
    fs_future_total total;
    for (size_t i = 0; i < span->size->count; i++)
        out->spare[i] = 0;
    if (fs_future_total_open(&total, span->pool))
        count_spare(&total, span, out);
    fs_future_total_close(&total);
}

static tally tally_for(const fs_span *span)
{
    return (tally){span->admits_preemptible, .spare = span->total_spare, .held = span->total_held,
                   .guarantee_spare = span->guarantee_spare, .peak = span->total_peak};
}

void fs_totals_recount_from(fs_pool *pool, const fs_reservation *first)
{
    bool has_begun = !first;
    for (fs_reservation *it = NULL; pool->is_tight && (it = fs_reservation_next(pool, it));) {
        fs_span *span = &it->span;
        tally out = tally_for(span);
        has_begun |= it == first;
        if (!has_begun)
            continue;
        fs_span_set_total(span, span->host_spans != NULL);
        if (span->has_total)
            count_afresh(span, &out);
    }
}

void fs_totals_recount(fs_pool *pool)
{
    fs_totals_recount_from(pool, NULL);
}

static void count_loss(fs_span *loss)
{
    tally out = tally_for(loss);
    count_afresh(loss, &out);
    fs_span_set_total(loss, true);
}

/* Bookings are in the order of their beginnings, so one walk through the ends serves them all. */
void fs_totals_recount_all(fs_pool *pool)
{
    if (!pool->is_tight || !pool->spans)
        return;
    fs_future_total total;
    bool ok = fs_future_total_open(&total, pool);
    fs_planner_clear(pool->planner);
    for (fs_span *span = pool->spans; span; span = span->next)
        span->has_total = false;
    for (fs_span *span = pool->spans; ok && span && span->booking; span = span->next) {
        tally out = tally_for(span);
        if (span->kind == FS_LOSS) {
            count_loss(span);
            continue;
        }
        if (span->host_spans || span->given_up)
            count_spare(&total, span, &out);
        fs_span_set_total(span, span->host_spans || span->given_up);
    }
    fs_future_total_close(&total);
    for (fs_span *loss = pool->spans; loss && loss->kind == FS_LOSS; loss = loss->next)
        count_loss(loss); /* now beside the bookings */
    fs_totals_recount(pool);
}

void fs_total_spare_in_full(const fs_span *span, int64_t *spare)
{
    count_afresh(span, &(tally){span->admits_preemptible, true, .spare = spare});
}

void fs_total_spare_in(fs_future_total *total, const fs_span *span, int64_t *spare)
{
    count_spare(total, span, &(tally){.in_full = true, .spare = spare});
}

bool fs_total_is_free(const fs_span *span)
{
    int64_t earlier[FS_MAX_CLASSES];
    find_peak(span, fs_span_times(span), span->from, earlier);
    for (size_t i = 0; i < span->size->count; i++)
        if (earlier[i] + amount_of(span, i) >
            uncommitted_now(span->pool, span->size->items[i].class))
            return false;
    return true;
}

/* What exempt groups may use beside a booking. A drain may have taken it already. */
static int64_t headroom_beside(const fs_span *span, size_t class)
{
    const fs_pool *pool = span->pool;
    return span->kind == FS_BOOKING && pool->spans->kind != FS_LOSS ? pool->headroom[class] : 0;
}

/* What the servers of exempt groups will use of that when the booking begins. */
static int64_t headroom_in_use(const fs_span *span, size_t class)
{
    const fs_pool *pool = span->pool;
    int64_t most = headroom_beside(span, class);
    int64_t used = 0;
    for (size_t place = 0; place < pool->own.count && used < most; place++)
        for (const fs_run *run = fs_pool_host(pool, place)->runs; run; run = run->next)
            if (pool->usages[run->owner->group]->group->is_exempt && run->end > span->from &&
                !run->is_down && !run->is_stand_in)
                used += fs_amounts_get(&run->spec->resources, class);
    return FS_MIN(used, most);
}

static bool is_too_little(const fs_span *span, const int64_t *spare)
{
    for (size_t i = 0; i < span->size->count; i++) {
        size_t c = span->size->items[i].class;
        if (spare[i] < 0 &&
            (-spare[i] > headroom_beside(span, c) || -spare[i] > headroom_in_use(span, c)))
            return true;
    }
    return false;
}

/* Whether a drain that begins later leaves the total too little for a booking. Raises `lack`, which
 * may be NULL, to what the booking would then take of idle guarantees. */
static bool is_short_at_later_drain(const fs_span *span, int64_t *lack)
{
    bool is_short = false;
    fs_times own = fs_span_times(span);
    for (const fs_span *loss = span->pool->spans; loss && loss->kind == FS_LOSS;
         loss = loss->next) {
        fs_times lost = fs_span_times(loss);
        if (loss->from <= span->from || !fs_times_may_meet(&own, &lost))
            continue;
        int64_t spare[FS_MAX_CLASSES];
        int64_t lack_then[FS_MAX_CLASSES] = {0};
        count_afresh(span, &(tally){true, .spare = spare, .lack = lack_then, .from = loss->from});
        is_short |= is_too_little(span, spare);
        for (size_t i = 0; lack && i < span->size->count; i++)
            lack[i] = FS_MAX(lack[i], lack_then[i]);
    }
    return is_short;
}

bool fs_total_is_short(const fs_span *span)
{
    if (span->has_total && is_short_at_later_drain(span, NULL))
        return true;
    bool is_short = span->has_total && is_too_little(span, span->total_spare);
    if (!is_short || span->admits_preemptible)
        return is_short;
    int64_t spare[FS_MAX_CLASSES];
    count_afresh(span, &(tally){true, .spare = spare});
    return is_too_little(span, spare);
}

static void make_way(fs_future_total *total, fs_span *span)
{
    const fs_amounts *size = span->size;
    int64_t spare[FS_MAX_CLASSES];
    int64_t lack[FS_MAX_CLASSES] = {0};
    int64_t missing = fs_span_missing(span);
    int64_t servers = 0;
    span->given_up = missing;
    count_spare(total, span,
                &(tally){true, .spare = spare, .held = span->total_held, .lack = lack});
    is_short_at_later_drain(span, lack);
    for (size_t i = 0; i < size->count; i++)
        servers = FS_MAX(servers, (lack[i] + size->items[i].value - 1) / size->items[i].value);
    servers = FS_MIN(servers, missing);
    for (size_t i = 0; i < size->count; i++)
        span->total_held[i] -= servers * size->items[i].value;
    span->given_up = servers;
    fs_span_set_total(span, true);
}

void fs_totals_make_way(fs_pool *pool)
{
    for (int at_risk = 0; at_risk < 2 && pool->policy->has_guarantees && pool->spans; at_risk++) {
        fs_future_total total;
        bool ok = fs_future_total_open(&total, pool);
        for (fs_span *span = pool->spans; ok && span && span->booking; span = span->next)
            if (span->kind == FS_LOSS && !at_risk)
                count_loss(span);
            else if (span->kind == FS_BOOKING && span->booking->is_at_risk == at_risk)
                make_way(&total, span);
        fs_future_total_close(&total);
    }
}

static void raise_lack(const fs_span *span, double from, int64_t *lack)
{
    int64_t spare[FS_MAX_CLASSES] = {0};
    count_afresh(span, &(tally){true, .spare = spare, .from = from});
    for (size_t i = 0; i < span->size->count; i++)
        if (spare[i] < 0)
            lack[i] =
                FS_MAX(lack[i], -spare[i] - headroom_in_use(span, span->size->items[i].class));
}

bool fs_total_find_lack(const fs_span *span, int64_t *lack)
{
    fs_times own = fs_span_times(span);
    bool lacks = false;
    for (size_t i = 0; i < span->size->count; i++)
        lack[i] = 0;
    raise_lack(span, span->from, lack);
    for (const fs_span *loss = span->pool->spans; loss->kind == FS_LOSS; loss = loss->next) {
        fs_times lost = fs_span_times(loss);
        if (loss->from > span->from && fs_times_may_meet(&own, &lost))
            raise_lack(span, loss->from, lack);
    }
    for (size_t i = 0; i < span->size->count; i++)
        lacks |= lack[i] > 0;
    return lacks;
}

/* What more use by a holder of an open window adds to the committed room. The part of its guarantee
 * that booked servers fill is still its own, because the window holds that too. */
static int64_t growth_of_holder(const fs_span *open, size_t item, const fs_group_usage *leaf,
                                int64_t more)
{
    const fs_amount *each = &open->size->items[item];
    const fs_group_usage *holder = open->pool->usages[open->booking->group];
    int64_t booked = 0;
    for (const fs_host_span *it = open->host_spans; it; it = it->next_of_span)
        booked += it->servers * each->value - it->held[item];
    more = fs_committed_growth(leaf, holder, FS_UNLENT, each->class, more);
    return fs_committed_growth(holder, NULL, FS_UNLENT, each->class, more - booked) -
           fs_committed_growth(holder, NULL, FS_UNLENT, each->class, -booked);
}

/* Whether a later reservation counts on the room that `own` leaves until its date. */
static bool has_gone_ahead(const fs_span *later, const fs_span *own)
{
    return !later->has_no_date && later->from < own->from &&
           !((const fs_reservation *)own)->request->facts->promoted &&
           fs_span_is_within(own, later);
}

/* The filter is not told how far below 0 a figure is. */
static int64_t spare_for(const fs_group_usage *leaf, const fs_span *span, size_t item)
{
    int64_t spare = span->total_spare[item];
    if (leaf->group->is_exempt && (spare > 0 || span->cloud->rounds))
        spare += headroom_beside(span, span->size->items[item].class);
    return FS_MAX(spare, 0);
}

/* What a reservation holds only because others of its group, which begin after `end`, have the
 * guarantee. */
static int64_t pushed_out_after(const fs_span *span, size_t item, double end)
{
    int64_t taken = 0;
    for (const fs_reservation *it = NULL;
         (it = fs_reservation_next(span->pool, it)) && &it->span != span;) {
        const fs_span *other = &it->span;
        size_t its = fs_span_item(other, span->size->items[item].class);
        if (other->leaf == span->leaf && other->has_total && its != FS_ABSENT &&
            other->from >= end && other->from < span->until && fs_span_is_within(span, other))
            taken += amount_of(other, its) - other->total_held[its];
    }
    return FS_MIN(taken, span->total_held[item]);
}

/* A server that ends before the spans beside a reservation peak may use more than is spare. Only a
 * round knows that peak. */
static int64_t spare_until(const fs_span *span, size_t item, double end)
{
    int64_t peak[FS_MAX_CLASSES];
    if (span->kind != FS_RESERVATION || end >= span->until || !span->total_peak[item])
        return 0;
    find_peak(span, (fs_times){span->from, end, NULL}, span->from, peak);
    return span->total_spare[item] + span->total_peak[item] - peak[item] +
           pushed_out_after(span, item, end);
}

const fs_span *fs_totals_in_the_way(const fs_run *run, int64_t count, const fs_span *own,
                                    unsigned ignored)
{
    const fs_group_usage *leaf = run->pool->usages[run->owner->group];
    const fs_amounts *resources = &run->spec->resources;
    int64_t more[FS_MAX_CLASSES];
    int64_t growth[FS_MAX_CLASSES];
    for (size_t k = 0; k < resources->count; k++) {
        size_t c = resources->items[k].class;
        more[k] = fs_booking_holds(run->booking, c) ? 0 : count * resources->items[k].value;
        growth[k] = fs_committed_growth(leaf, NULL, FS_UNLENT, c, more[k]);
    }
    bool is_after_own = false;
    for (const fs_span *span = run->pool->spans; span; span = span->next) {
        is_after_own |= span == own;
        if ((is_after_own && !has_gone_ahead(span, own)) || !span->has_total ||
            (span->kind & ignored) || !fs_span_meets(span, run) || !fs_span_binds(span, run->owner))
            continue;
        for (size_t k = 0; k < resources->count; k++) {
            size_t c = resources->items[k].class;
            size_t i = more[k] ? fs_span_item(span, c) : FS_ABSENT;
            if (i == FS_ABSENT)
                continue;
            if (is_open_window(span) && fs_group_usage_is_below(leaf, span->booking->group))
                growth[k] = FS_MIN(growth[k], growth_of_holder(span, i, leaf, more[k]));
            int64_t shared =
                growth[k] < more[k] ? fs_span_shared_growth(span, leaf, c, more[k]) : 0;
            /* What it takes of a reservation's guarantee, that takes from the spans after it. */
            int64_t pushed = FS_MIN(shared, shared - span->guarantee_spare[i]);
            growth[k] = FS_MAX(growth[k], pushed);
            if (growth[k] > spare_for(leaf, span, i) && growth[k] > spare_until(span, i, run->end))
                return span;
        }
    }
    return NULL;
}
