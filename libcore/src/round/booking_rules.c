#include "round/booking_rules.h"

#include "base/sorted.h"
#include "cloud/budget.h"
#include "cloud/credits.h"
#include "cloud/group_usage.h"
#include "cloud/terms.h"
#include "hosts/room.h"
#include "hosts/soonest.h"
#include "round/booked_bounds.h"
#include "round/booking_hosts.h"
#include "round/booking_trial.h"
#include "round/bookings.h"

#include <math.h>

/* More than ten years of daily windows. A booking with more counts as endless. */
#define MAX_WINDOWS 4000

/* The search for a free time doubles its step every fourth try, from a minute. So many tries reach
 * about three months past the times that the hosts alone would allow. */
#define MAX_TRIES 60
#define MINUTE 60

fs_outstanding fs_booking_outstanding(const fs_cloud *cloud, const fs_booking_state *booking)
{
    const fs_schedule *schedule = &booking->facts->schedule;
    double now = cloud->epoch + cloud->now;
    fs_outstanding it = {0};
    for (double from = fs_schedule_next(schedule, now); !isinf(from);
         from = fs_schedule_next(schedule, from + (double)schedule->length)) {
        if (schedule->last == FS_UNLIMITED || it.count == MAX_WINDOWS)
            return (fs_outstanding){INFINITY, INFINITY, INFINITY};
        it = (fs_outstanding){it.count + 1,
                              it.hours + (from + (double)schedule->length - fmax(from, now)) / 3600,
                              from - now};
    }
    return it;
}

int64_t fs_booking_cost(const fs_booking_state *booking)
{
    fs_server_spec spec = {.resources = booking->size, .price_factor = FS_MILLION};
    fs_wide cost = booking->pool ? (fs_wide)fs_cost(&booking->pool->policy->price, &spec) *
                                       booking->facts->count
                                 : 0;
    return (int64_t)FS_MIN(cost, INT64_MAX);
}

static const fs_booking_state *end_of(const fs_cloud *cloud)
{
    return cloud->bookings + cloud->booking_count;
}

static int64_t amount_of(const fs_booking_state *booking, size_t class)
{
    return fs_amounts_get(&booking->size, class) * booking->facts->count;
}

/* Bookings on a timeline of their own, without the time that their servers take to leave. */
typedef struct {
    fs_cloud *cloud;
    fs_planner *planner;
    fs_amounts classes; /* one, which stands for whatever is added up */
} booked_amounts;

static fs_times windows_of(const fs_booking_state *booking)
{
    fs_cloud *cloud = booking->open.cloud;
    const fs_schedule *schedule = &booking->facts->schedule;
    double from = fs_schedule_next(schedule, cloud->epoch + cloud->now) - cloud->epoch;
    fs_recurrence *repeats = schedule->repeat ? FS_NEW(cloud->arena, fs_recurrence, 1) : NULL;
    if (repeats)
        *repeats = fs_booking_recurrence(booking, 0);
    return (fs_times){from, from + (double)schedule->length, repeats};
}

/* Bounded, so that no sum over the bookings overflows. */
static void add_booked(booked_amounts *it, const fs_booking_state *booking, int64_t amount)
{
    int64_t *kept = FS_NEW(it->cloud->arena, int64_t, 1);
    if (!kept)
        return;
    *kept = FS_MIN(amount, INT64_MAX / (int64_t)it->cloud->booking_count);
    fs_planner_add(fs_cloud_planner(it->cloud, &it->planner),
                   &(fs_planner_span){booking, windows_of(booking), &it->classes, kept});
}

/* The most that the added bookings have at once during the windows of this one. */
static int64_t peak_during(const booked_amounts *it, const fs_booking_state *booking)
{
    int64_t left = 0;
    fs_planner_available(it->planner,
                         &(fs_planner_question){&it->classes, &left, .times = windows_of(booking)},
                         &left);
    return -left;
}

/* The most that the users of a group would have booked at once, with their servers that will still
 * run in the room of a booking that has gone. */
static int64_t most_at_once(const fs_cloud *cloud, const fs_booking_state *booking, size_t group,
                            size_t class)
{
    booked_amounts booked = {booking->open.cloud, .classes = {1, &(fs_amount){0}}};
    for (const fs_booking_state *it = cloud->bookings; it < end_of(cloud); it++)
        if (it != booking && fs_is_members_booking(it, booking->pool, group))
            add_booked(&booked, it, amount_of(it, class));
    return peak_during(&booked, booking) + amount_of(booking, class) +
           fs_outstaying(booking->pool, group, class, windows_of(booking).from);
}

static fs_booking_verdict check_may_book(const fs_cloud *cloud, const fs_booking_state *booking,
                                         const fs_group_usage *usage)
{
    const fs_may_book *may = &usage->settings->may_book;
    const char *pool = booking->pool->policy->name;
    const char *group = usage->group->name;
    fs_outstanding own = fs_booking_outstanding(cloud, booking);
    for (const fs_amount *it = booking->size.items; it < booking->size.items + booking->size.count;
         it++) {
        int64_t most = fs_most_bookable(booking->pool, &may->resources, it->class);
        if (most != FS_UNLIMITED && most_at_once(cloud, booking, usage->index, it->class) > most)
            return (fs_booking_verdict){FS_BOOKING_TOO_MUCH, pool, group, it->name,
                                        .most = (double)most};
    }
    double hours = own.hours;
    for (const fs_booking_state *it = cloud->bookings; it < end_of(cloud); it++)
        hours += it != booking && fs_is_members_booking(it, booking->pool, usage->index)
                     ? fs_booking_outstanding(cloud, it).hours
                     : 0;
    if (hours > may->hours + 1e-9)
        return (fs_booking_verdict){FS_BOOKING_TOO_LONG, pool, group, .most = may->hours};
    double ahead = (double)FS_MIN(may->ahead, FS_BOOKING_REACH);
    return (fs_booking_verdict){own.last_start > ahead ? FS_BOOKING_TOO_EARLY : FS_BOOKING_ALLOWED,
                                pool, group, .most = ahead};
}

static bool pays_for(const fs_cloud *cloud, const fs_credit_balance *balance,
                     const fs_booking_state *it)
{
    const fs_credit_balance *at =
        it->user && it->pool ? &cloud->owners.group_balances[it->group] : NULL;
    while (at && at != balance)
        at = at->above;
    return at || (it->pool && it->user == balance);
}

/* Of its first window, from now on. */
static double seconds_left(const fs_cloud *cloud, const fs_booking_state *booking)
{
    const fs_schedule *schedule = &booking->facts->schedule;
    double now = cloud->epoch + cloud->now;
    return (double)schedule->length - fmax(now - fs_schedule_next(schedule, now), 0);
}

/* The part of a charge per window that a booking which is being changed has paid already. */
static double paid_part(const fs_booking_state *booking)
{
    return fmin((double)booking->paid_count / (double)booking->facts->count, 1);
}

/* What is left of a budget must cover all the windows that it is to pay for. */
static bool can_pay(const fs_cloud *cloud, const fs_booking_state *booking,
                    const fs_credit_balance *balance)
{
    booked_amounts booked = {booking->open.cloud, .classes = {1, &(fs_amount){0}}};
    for (const fs_booking_state *it = cloud->bookings; it < end_of(cloud); it++)
        if (it != booking && pays_for(cloud, balance, it))
            add_booked(&booked, it, fs_booking_cost(it));
    if (fs_balance_over_cap(balance,
                            (fs_wide)peak_during(&booked, booking) + fs_booking_cost(booking)))
        return false;
    if (!balance->settings || balance->settings->budget == FS_UNLIMITED)
        return true;
    /* A grant may lapse before the first window. */
    double hours = seconds_left(cloud, booking) / 3600;
    if ((double)fs_booking_cost(booking) *
            (balance->settings->charge == FS_BY_THE_HOUR ? hours : 1 - paid_part(booking)) >
        (double)fs_budget_left_at(cloud, balance, windows_of(booking).from))
        return false;
    double due = 0;
    for (const fs_booking_state *it = cloud->bookings; it < end_of(cloud); it++)
        if (pays_for(cloud, balance, it) && fs_booking_cost(it)) {
            fs_outstanding left = fs_booking_outstanding(cloud, it);
            due += (double)fs_booking_cost(it) * (balance->settings->charge == FS_BY_THE_HOUR
                                                      ? left.hours
                                                      : left.count - paid_part(it));
        }
    return due <= (double)(balance->settings->budget - balance->spent - balance->due);
}

static fs_booking_verdict check_user(const fs_cloud *cloud, const fs_booking_state *booking,
                                     const fs_group_usage *usage)
{
    fs_booking_verdict verdict = {FS_BOOKING_NOT_FOR_USERS, booking->pool->policy->name,
                                  .holder = usage->group->name};
    for (; usage && verdict.cause <= FS_BOOKING_NOT_FOR_USERS; usage = usage->parent)
        if (usage->settings->may_book.is_given)
            verdict = check_may_book(cloud, booking, usage);
    bool is_nearly_over = booking->paid_count < booking->facts->count &&
                          seconds_left(cloud, booking) < FS_SHORTEST_WINDOW - MINUTE;
    if (!verdict.cause && (booking->facts->schedule.length < FS_SHORTEST_WINDOW || is_nearly_over))
        verdict =
            (fs_booking_verdict){FS_BOOKING_TOO_SHORT, verdict.pool, .most = FS_SHORTEST_WINDOW};
    const fs_credit_balance *group = &cloud->owners.group_balances[booking->group];
    for (const fs_credit_balance *it = booking->user;
         it && !verdict.cause && fs_booking_cost(booking); it = it->of_user ? group : it->above)
        if (!can_pay(cloud, booking, it))
            verdict = (fs_booking_verdict){FS_BOOKING_OVER_CREDITS, verdict.pool, it->name,
                                           .class = it->of_user ? "user " : ""};
    return verdict;
}

static fs_booking_verdict check_limits(const fs_booking_state *booking, const fs_group_usage *usage)
{
    for (; usage && !usage->group->is_exempt; usage = usage->parent)
        for (const fs_amount *need = booking->size.items;
             need < booking->size.items + booking->size.count; need++) {
            const fs_quantity *each =
                booking->user ? fs_quantities_get(&usage->settings->user_limit, need->class) : NULL;
            int64_t most =
                each ? fs_quantity_ceil(each, booking->pool->capacity[need->class]) : FS_UNLIMITED;
            most = FS_MIN(most, usage->limit[need->class]);
            if (amount_of(booking, need->class) > most)
                return (fs_booking_verdict){FS_BOOKING_OVER_LIMIT, booking->pool->policy->name,
                                            usage->group->name, need->name, .most = (double)most};
        }
    return (fs_booking_verdict){0};
}

bool fs_booking_is_too_large(const fs_booking_state *booking)
{
    const fs_host_set *set = fs_booking_hosts(booking);
    int64_t missing = booking->facts->count;
    for (size_t i = 0; i < set->count && missing > 0; i++) {
        const fs_host *host = &booking->pool->cloud->hosts[set->hosts[i]];
        missing -= host->pool == booking->pool ? fs_host_room(host, &booking->size, FS_EVER) : 0;
    }
    return missing > 0;
}

fs_booking_verdict fs_booking_check(const fs_cloud *cloud, const fs_booking_state *booking)
{
    size_t count = 0;
    for (const fs_booking_state *it = cloud->bookings + cloud->policy->booking_count;
         it < end_of(cloud); it++)
        count += it != booking && it->group == booking->group && !isinf(it->from);
    if (count >= (booking->pool ? FS_BOOKINGS_PER_GROUP : 10 * FS_BOOKINGS_PER_GROUP))
        return (fs_booking_verdict){FS_BOOKING_TOO_MANY, .most = (double)count};
    if ((double)booking->facts->schedule.first - cloud->epoch > FS_BOOKING_REACH)
        return (fs_booking_verdict){FS_BOOKING_TOO_FAR, .most = FS_BOOKING_REACH};
    if (!booking->pool)
        return (fs_booking_verdict){0};
    const fs_group_usage *usage = booking->pool->usages[booking->group];
    fs_booking_verdict verdict = {0, booking->pool->policy->name, .holder = usage->group->name};
    if (!usage->has_access)
        verdict.cause = FS_BOOKING_NO_ACCESS;
    else if (booking->user)
        verdict = check_user(cloud, booking, usage);
    verdict.is_too_large = fs_booking_is_too_large(booking);
    if (!verdict.cause && verdict.is_too_large)
        verdict.cause = FS_BOOKING_TOO_LARGE;
    return verdict.cause ? verdict : check_limits(booking, usage);
}

/* The next time after which the pool's total or a host may have more room. */
static double next_change(const fs_pool *pool, double time, double step)
{
    double next = INFINITY;
    for (size_t i = 0; i < pool->ends.count; i++)
        if (pool->ends.entries[i].key > time)
            next = fmin(next, pool->ends.entries[i].key);
    for (const fs_span *span = pool->spans; span; span = span->next)
        next = fmin(next, fs_span_next_end(span, time));
    return fmax(next, time + step);
}

static double soonest_on_hosts(fs_booking_state *booking, double time)
{
    const fs_span *span = &booking->next;
    fs_wish wish = {booking->pool, fs_room_for(span, FS_PREEMPTIBLE_GONE, 0),
                    (double)booking->facts->schedule.length + fs_span_lag(span),
                    booking->facts->count, .hosts = fs_booking_hosts(booking)};
    return isinf(time) ? time : fs_wish_soonest(&wish, time, FS_BOOKING_REACH);
}

double fs_booking_earliest(fs_cloud *cloud, fs_booking_state *booking, fs_booking *facts)
{
    const fs_schedule asked = facts->schedule;
    double time = fmax((double)asked.first - cloud->epoch, cloud->now);
    double found = INFINITY;
    for (int tries = 0; tries < MAX_TRIES && isinf(found); tries++) {
        time = soonest_on_hosts(booking, time);
        if (isinf(time))
            break;
        double start =
            asked.repeat ? fs_schedule_next(&asked, cloud->epoch + time + (double)asked.length - 1)
                         : ceil((cloud->epoch + time - 1e-3) / MINUTE) * MINUTE;
        if (isinf(start))
            break;
        if (!asked.repeat)
            facts->schedule.first = facts->schedule.last = (int64_t)start;
        time = start - cloud->epoch;
        if (fs_booking_try(cloud, booking, time, NULL)) {
            fs_booking_let_go(booking);
            found = time;
        }
        time =
            asked.repeat ? time + 1 : next_change(booking->pool, time, MINUTE * exp2(tries / 4.0));
    }
    facts->schedule = asked;
    return found;
}
