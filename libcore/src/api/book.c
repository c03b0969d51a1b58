/* fs_book() decides on a new booking, and fs_windows() lists the windows of one. */
#include "api/question.h"
#include "base/sorted.h"
#include "cloud/booking_states.h"
#include "cloud/build.h"
#include "cloud/group_usage.h"
#include "policy/read_bookings.h"
#include "report/idle_room.h"
#include "report/moves.h"
#include "report/spans.h"
#include "round/booking_rules.h"
#include "round/booking_trial.h"
#include "round/bookings.h"
#include "round/clearing.h"
#include "round/round.h"
#include "json/writer.h"

#include <math.h>
#include <string.h>

#define MAX_WINDOWS 1000
#define NEW_BOOKING_KEYS FS_BOOKING_KEYS ", id, pool, user, project"

/* A project books for its group. */
static bool name_group(const fs_policy *policy, const fs_node *root)
{
    const char *project = NULL;
    if (!fs_node_name(FS_KEY(root, "project"), &project))
        return false;
    if (!project || FS_KEY(root, "group")->json)
        return true;
    const char *group = fs_policy_group_of(policy, project);
    return !json_object_set_new(root->json, "group", json_string(group ? group : project)) ||
           fs_out_of_memory(root->arena->error);
}

static const fs_booking *stored_booking(const fs_snapshot *snapshot, const char *id)
{
    for (size_t i = 0; i < snapshot->booking_count; i++)
        if (!strcmp(snapshot->bookings[i].id, id))
            return &snapshot->bookings[i];
    return NULL;
}

static bool is_same_name(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
}

/* The state of a booking is built around these. */
static bool check_change(const fs_node *root, const fs_booking *old, const fs_booking *it)
{
    if (!old)
        return fs_node_fail(FS_KEY(root, "id"), "the snapshot has no such booking");
    bool is_same = is_same_name(old->group, it->group) && is_same_name(old->user, it->user) &&
                   is_same_name(old->pool, it->pool) && is_same_name(old->flavor, it->flavor) &&
                   old->at_end == it->at_end && old->hosts.count == it->hosts.count &&
                   old->resources.count == it->resources.count;
    for (size_t i = 0; is_same && i < it->hosts.count; i++)
        is_same = !strcmp(old->hosts.items[i], it->hosts.items[i]);
    for (size_t i = 0; is_same && i < it->resources.count; i++)
        is_same = old->resources.items[i].class == it->resources.items[i].class &&
                  old->resources.items[i].value == it->resources.items[i].value;
    return is_same || fs_node_fail(root, "only its count and its times can be changed");
}

/* One that was stored with a capital M may keep it. */
static bool check_units(const fs_node *root, const fs_booking *old, const fs_booking *it)
{
    bool is_inherited =
        old && old->schedule.has_capital_m && old->schedule.length == it->schedule.length;
    if (it->schedule.has_capital_m && !is_inherited)
        return fs_node_fail(FS_KEY(root, "for"), "a capital M is " FS_AMBIGUOUS);
    const fs_node *release_after = FS_KEY(root, "release_after");
    return old || !fs_node_has_capital_m(release_after) ||
           fs_node_fail(release_after, "a capital M is " FS_AMBIGUOUS);
}

static bool check_new(const fs_policy *policy, const fs_snapshot *snapshot, const fs_node *root,
                      const fs_booking *it, bool is_change)
{
    for (size_t i = 0; !is_change && i < it->hosts.count; i++)
        if (!FS_FIND(snapshot->hosts, snapshot->host_count, it->hosts.items[i]))
            return fs_node_fail(FS_KEY(root, "hosts"), "there is no host \"%s\"",
                                it->hosts.items[i]);
    const fs_booking *old = stored_booking(snapshot, it->id);
    if ((is_change && !check_change(root, old, it)) || !check_units(root, old, it))
        return false;
    if (!is_change && (old || fs_policy_booking(policy, it->id)))
        return fs_node_fail(FS_KEY(root, "id"), "another booking has it");
    if (it->group && !it->resources.count &&
        !FS_FIND(snapshot->flavors, snapshot->flavor_count, it->id))
        return fs_node_fail(FS_KEY(root, "flavor"), "is not under the snapshot's booking_flavors");
    if (snapshot->now <= 0)
        return fs_node_fail(root, "the snapshot must have now");
    if (isinf(fs_schedule_next(&it->schedule, snapshot->now)))
        return fs_node_fail(FS_KEY(root, "from"),
                            "the booking has no window that is still to come");
    return !it->pool || fs_snapshot_pool(policy, FS_KEY(root, "pool"), it->pool);
}

static bool read_new(const fs_policy *policy, fs_snapshot *snapshot, const fs_node *question,
                     fs_booking *it, bool *is_change)
{
    const fs_node root = {FS_KEY(question, "booking")->json, .arena = question->arena};
    fs_zones zones;
    it->id = "new";
    return fs_node_record(question, "booking, time_zones, change") &&
           fs_node_flag(FS_KEY(question, "change"), is_change) &&
           fs_node_required(FS_KEY(question, "booking")) &&
           fs_zones_read(FS_KEY(question, "time_zones"), &zones) &&
           FS_POLICY_RECORD(&root, NEW_BOOKING_KEYS) && name_group(policy, &root) &&
           fs_node_name(FS_KEY(&root, "id"), &it->id) &&
           fs_node_name(FS_KEY(&root, "pool"), &it->pool) &&
           fs_node_name(FS_KEY(&root, "user"), &it->user) &&
           fs_booking_read(&root, &zones, &snapshot->classes, it) &&
           check_new(policy, snapshot, &root, it, *is_change);
}

static json_t *explain(const fs_booking_verdict *it, const char **reason)
{
    char time[FS_DURATION_SIZE];
    *reason = "may_book";
    switch (it->cause) {
    case FS_BOOKING_NO_ACCESS:
        *reason = "access";
        return it->pool ? json_sprintf("%s has no access to %s", it->holder, it->pool)
                        : json_string("no pool has hosts");
    case FS_BOOKING_NOT_FOR_USERS:
        return json_sprintf("only operators may book for %s in %s", it->holder, it->pool);
    case FS_BOOKING_TOO_MUCH:
        return json_sprintf("the users of %s may book %.15g %s at once in %s", it->holder, it->most,
                            it->class, it->pool);
    case FS_BOOKING_TOO_LONG:
        return json_sprintf("the users of %s may have %.15g hours booked in %s", it->holder,
                            it->most, it->pool);
    case FS_BOOKING_TOO_EARLY:
        return json_sprintf("the users of %s may book %s ahead in %s, and a booking that repeats "
                            "needs an until within that",
                            it->holder, fs_duration_format((int64_t)it->most, time), it->pool);
    case FS_BOOKING_TOO_SHORT:
        return json_sprintf("a member's window must last at least %s from now on",
                            fs_duration_format((int64_t)it->most, time));
    case FS_BOOKING_SCATTERED:
        return json_sprintf(
            "the users of %s may keep %.15g %s from others in %s, and this window cannot "
            "share the room that they have booked or still use",
            it->holder, it->most, it->class, it->pool);
    case FS_BOOKING_OVER_LIMIT:
        *reason = "limit";
        return json_sprintf("its servers would pass %s's limit of %.15g %s in %s", it->holder,
                            it->most, it->class, it->pool);
    case FS_BOOKING_OVER_CREDITS:
        *reason = "credits";
        return json_sprintf("%s%s's credits do not cover it in %s", it->class, it->holder,
                            it->pool);
    case FS_BOOKING_TOO_MANY:
        *reason = "too_many";
        return json_sprintf("there are %.15g such bookings already, which is the limit", it->most);
    case FS_BOOKING_TOO_FAR:
        *reason = "too_far";
        return json_string("from: is more than two years ahead");
    default:
        *reason = "capacity";
        return json_sprintf(it->cause == FS_BOOKING_TOO_LARGE
                                ? "count and resources come to more than the hosts of %s could hold"
                                : "the room in %s is not sure to be free then",
                            it->pool);
    }
}

static json_t *write_finite(double value, bool is_whole)
{
    if (!(value < 0x1p63))
        return json_null();
    return is_whole ? json_integer(llround(value)) : json_real(value);
}

static json_t *refuse(const fs_booking_verdict *verdict, double earliest)
{
    const char *reason = NULL;
    json_t *detail = explain(verdict, &reason);
    return json_pack("{s:b, s:s, s:o, s:o}", "kept", false, "reason", reason, "detail", detail,
                     "earliest", write_finite(earliest, true));
}

/* All the others, once one has made way: what is spare beside the rest has changed too. */
static json_t *write_others(const fs_cloud *cloud, const fs_booking_state *booking)
{
    const fs_booking_state *end = cloud->bookings + cloud->booking_count;
    bool has_changed = false;
    for (const fs_booking_state *it = cloud->bookings; it < end; it++)
        has_changed |= it != booking && (it->has_made_way || it->extras);
    json_t *list = json_array();
    for (const fs_booking_state *it = cloud->bookings; has_changed && it < end; it++)
        if (it != booking && !isinf(it->from) &&
            json_array_append_new(list, fs_booking_write(cloud, it))) {
            json_decref(list);
            return NULL;
        }
    return list;
}

static json_t *accept(const fs_cloud *cloud, fs_booking_state *booking)
{
    fs_outstanding left = fs_booking_outstanding(cloud, booking);
    int64_t cost = fs_booking_cost(booking);
    json_t *entry = fs_booking_write(cloud, booking);
    json_t *answer = json_pack(
        "{s:b, s:O, s:O, s:O, s:O, s:O, s:o, s:o, s:o, s:I, s:o, s:o, s:O, s:o, s:o}", "kept", true,
        "pool", json_object_get(entry, "pool"), "group", json_object_get(entry, "group"), "from",
        json_object_get(entry, "from"), "until", json_object_get(entry, "until"), "hosts",
        json_object_get(entry, "hosts"), "in_the_way", fs_booking_in_the_way(booking, SIZE_MAX),
        "windows", write_finite(left.count, true), "hours", write_finite(left.hours, false), "cost",
        (json_int_t)cost, "price", write_finite(cost ? (double)cost * left.hours : 0, true),
        "release_after", fs_seconds_write(booking->facts->release_after), "booked", entry, "others",
        write_others(cloud, booking), "warnings", fs_idle_room_warnings(cloud, booking));
    json_decref(entry);
    return answer;
}

static bool is_closer(const fs_booking_verdict *a, const fs_booking_verdict *b)
{
    if (!b->pool || (a->cause == FS_BOOKING_NO_ACCESS) != (b->cause == FS_BOOKING_NO_ACCESS))
        return !b->pool || b->cause == FS_BOOKING_NO_ACCESS;
    return a->is_too_large != b->is_too_large ? b->is_too_large : a->cause > b->cause;
}

static fs_booking_verdict try_pool(fs_cloud *cloud, fs_booking_state *booking)
{
    const char *pool = booking->pool->policy->name;
    fs_booking_verdict verdict = fs_booking_check(cloud, booking);
    fs_overbooking over;
    if (verdict.cause || fs_booking_try(cloud, booking, cloud->now, &over))
        return verdict;
    if (over.part <= 0)
        return (fs_booking_verdict){FS_BOOKING_NO_ROOM, .pool = pool};
    return (fs_booking_verdict){FS_BOOKING_SCATTERED, pool, over.usage->group->name,
                                over.class->name, .most = (double)over.most};
}

static json_t *decide_drain(fs_round *round, fs_booking_state *drain)
{
    fs_cloud *cloud = round->cloud;
    fs_booking_verdict refusal = fs_booking_check(cloud, drain);
    if (refusal.cause || !fs_booking_try(cloud, drain, cloud->now, NULL))
        return refuse(&refusal, INFINITY);
    json_t *answer = accept(cloud, drain);
    fs_drain_preview(round, drain);
    if (!json_object_set_new(answer, "clearing", fs_clearing_write(drain, SIZE_MAX)))
        return answer;
    json_decref(answer);
    return NULL;
}

static json_t *decide(fs_cloud *cloud, fs_booking_state *booking, fs_booking *facts)
{
    fs_booking_verdict refusal = {.cause = FS_BOOKING_NO_ACCESS};
    double earliest = INFINITY;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        if (facts->pool ? strcmp(facts->pool, pool->policy->name) != 0 : !pool->own.count)
            continue;
        fs_booking_set_pool(booking, pool);
        if (!fs_group_usage_open(pool, booking->group))
            return NULL;
        fs_booking_verdict verdict = try_pool(cloud, booking);
        if (!verdict.cause)
            return accept(cloud, booking);
        if (verdict.cause >= FS_BOOKING_NO_ROOM && !booking->runs)
            earliest = fmin(earliest, fs_booking_earliest(cloud, booking, facts));
        if (is_closer(&verdict, &refusal))
            refusal = verdict;
    }
    return refuse(&refusal, cloud->epoch + earliest);
}

static json_t *answer(const fs_policy *policy, fs_snapshot *snapshot, const fs_node *root)
{
    fs_booking *facts = &snapshot->bookings[snapshot->booking_count];
    bool is_change = false;
    fs_cloud cloud;
    fs_round round;
    if (!read_new(policy, snapshot, root, facts, &is_change))
        return NULL;
    size_t others = policy->booking_count + snapshot->booking_count;
    snapshot->booking_count += !is_change;
    if (!fs_cloud_build(&cloud, policy, snapshot, root->arena) || !fs_round_begin(&round, &cloud) ||
        !fs_round_settle(&round, others))
        return NULL;
    fs_booking_state *booking = fs_booking_find(&cloud, facts->id);
    if (!is_change && fs_schedule_next(&facts->schedule, snapshot->now) <= snapshot->now)
        booking->last_used = cloud.now;
    if (is_change && fs_booking_has_outgrown(booking, facts))
        return json_pack("{s:b, s:s, s:s, s:n}", "kept", false, "reason", "in_use", "detail",
                         "the servers that run in its room need more than that count", "earliest");
    if (is_change && !fs_booking_change(booking, facts))
        return refuse(&(fs_booking_verdict){FS_BOOKING_NO_ROOM, .pool = facts->pool}, INFINITY);
    return facts->group ? decide(&cloud, booking, facts) : decide_drain(&round, booking);
}

char *fs_book(const fs_policy *policy, fs_text snapshot, fs_text question, fs_error *error)
{
    return fs_answer(policy, snapshot, question, answer, error);
}

/* What is known of a booking's past, for the caller that charges for its room. */
typedef struct {
    double made_at;
    int64_t release_after;
    size_t use_count;
    double *uses; /* NULL if the question has none of this */
} booking_past;

static bool read_past(const fs_node *root, const fs_node *booking, booking_past *out)
{
    const fs_node *list = FS_KEY(root, "used_at");
    *out = (booking_past){.release_after = FS_UNLIMITED, .use_count = json_array_size(list->json)};
    if (!list->json)
        return true;
    out->uses = FS_NEW(root->arena, double, out->use_count);
    bool ok = out->uses && fs_node_list(list) &&
              fs_node_number(FS_KEY(root, "made_at"), 0, FS_MAX_TIME, &out->made_at) &&
              fs_node_duration(FS_KEY(booking, "release_after"), 1, &out->release_after);
    for (size_t i = 0; ok && i < out->use_count; i++)
        ok = fs_node_number(FS_AT(list, i), 0, FS_MAX_TIME, &out->uses[i]);
    return ok;
}

static json_t *write_window(double start, double end, const booking_past *past)
{
    if (!past->uses)
        return json_pack("[I, I]", (json_int_t)start, (json_int_t)end);
    double opens = fmax(start, past->made_at);
    double last_used = -INFINITY;
    for (size_t i = 0; i < past->use_count; i++)
        if (past->uses[i] <= end)
            last_used = fmax(last_used, past->uses[i]);
    double release = fmin(fs_window_release(opens, last_used, past->release_after), end);
    return json_pack("[I, I, I, I]", (json_int_t)start, (json_int_t)end, (json_int_t)opens,
                     (json_int_t)release);
}

static char *list_windows(const fs_node *root)
{
    const fs_node booking = {FS_KEY(root, "booking")->json, .arena = root->arena};
    fs_zones zones;
    fs_schedule schedule;
    booking_past past;
    double time = 0;
    double until = FS_MAX_TIME;
    if (!fs_node_record(root, "booking, time_zones, since, until, made_at, used_at") ||
        !fs_zones_read(FS_KEY(root, "time_zones"), &zones) ||
        !fs_node_number(FS_KEY(root, "since"), 0, FS_MAX_TIME, &time) ||
        !fs_node_number(FS_KEY(root, "until"), 0, FS_MAX_TIME, &until) ||
        !FS_POLICY_RECORD(&booking, NEW_BOOKING_KEYS) ||
        !fs_schedule_read(&booking, &zones, &schedule) || !read_past(root, &booking, &past))
        return NULL;
    fs_output output = {0};
    json_int_t count = 0;
    fs_output_list(&output, "windows");
    for (time = fs_schedule_next(&schedule, time); time < until && count < MAX_WINDOWS; count++) {
        fs_output_item(&output, write_window(time, time + (double)schedule.length, &past));
        time = fs_schedule_next(&schedule, time + (double)schedule.length);
    }
    return fs_output_finish(&output, json_pack("{s:b}", "has_more", time < until), root->arena);
}

char *fs_windows(fs_text question, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_node root;
    char *text =
        fs_node_parse(&root, question, FS_MAX_POLICY_BYTES, &arena) ? list_windows(&root) : NULL;
    json_decref(root.json);
    fs_arena_release(&arena);
    return text;
}
