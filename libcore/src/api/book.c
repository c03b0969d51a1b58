/* fs_book() decides on a new booking, and fs_windows() lists the windows of one. */
#include "api/question.h"
#include "base/sorted.h"
#include "cloud/booking_states.h"
#include "cloud/build.h"
#include "cloud/group_usage.h"
#include "policy/read_bookings.h"
#include "report/spans.h"
#include "round/booking_rules.h"
#include "round/bookings.h"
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

static bool check_new(const fs_policy *policy, const fs_snapshot *snapshot, const fs_node *root,
                      const fs_booking *it)
{
    for (size_t i = 0; i < it->hosts.count; i++)
        if (!FS_FIND(snapshot->hosts, snapshot->host_count, it->hosts.items[i]))
            return fs_node_fail(FS_KEY(root, "hosts"), "there is no host \"%s\"",
                                it->hosts.items[i]);
    for (size_t i = 0; i < snapshot->booking_count + policy->booking_count; i++) {
        const fs_booking *other = i < policy->booking_count
                                      ? &policy->bookings[i]
                                      : &snapshot->bookings[i - policy->booking_count];
        if (!strcmp(other->id, it->id))
            return fs_node_fail(FS_KEY(root, "id"), "another booking has it");
    }
    if (snapshot->now <= 0)
        return fs_node_fail(root, "the snapshot must have now");
    if (isinf(fs_schedule_next(&it->schedule, snapshot->now)))
        return fs_node_fail(FS_KEY(root, "from"),
                            "the booking has no window that is still to come");
    return !it->pool || fs_snapshot_pool(policy, FS_KEY(root, "pool"), it->pool);
}

static bool read_new(const fs_policy *policy, fs_snapshot *snapshot, const fs_node *question,
                     fs_booking *it)
{
    const fs_node root = {FS_KEY(question, "booking")->json, .arena = question->arena};
    fs_zones zones;
    it->id = "new";
    return fs_node_record(question, "booking, time_zones") &&
           fs_node_required(FS_KEY(question, "booking")) &&
           fs_zones_read(FS_KEY(question, "time_zones"), &zones) &&
           FS_POLICY_RECORD(&root, NEW_BOOKING_KEYS) && name_group(policy, &root) &&
           fs_node_name(FS_KEY(&root, "id"), &it->id) &&
           fs_node_name(FS_KEY(&root, "pool"), &it->pool) &&
           fs_node_name(FS_KEY(&root, "user"), &it->user) &&
           fs_booking_read(&root, &zones, &snapshot->classes, it) &&
           check_new(policy, snapshot, &root, it);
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

static json_t *accept(const fs_cloud *cloud, fs_booking_state *booking)
{
    fs_outstanding left = fs_booking_outstanding(cloud, booking);
    int64_t cost = fs_booking_cost(booking);
    if (booking->is_open)
        booking->last_used = cloud->now;
    json_t *entry = fs_booking_write(cloud, booking);
    json_t *answer = json_pack(
        "{s:b, s:O, s:O, s:O, s:O, s:O, s:o, s:o, s:o, s:I, s:o, s:o, s:O}", "kept", true, "pool",
        json_object_get(entry, "pool"), "group", json_object_get(entry, "group"), "from",
        json_object_get(entry, "from"), "until", json_object_get(entry, "until"), "hosts",
        json_object_get(entry, "hosts"), "in_the_way", fs_booking_in_the_way(booking, SIZE_MAX),
        "windows", write_finite(left.count, true), "hours", write_finite(left.hours, false), "cost",
        (json_int_t)cost, "price", write_finite(cost ? (double)cost * left.hours : 0, true),
        "release_after", fs_seconds_write(booking->facts->release_after), "booked", entry);
    json_decref(entry);
    return answer;
}

static json_t *decide(fs_cloud *cloud, fs_booking_state *booking, fs_booking *facts)
{
    fs_booking_verdict refusal = {.cause = FS_BOOKING_NO_ACCESS};
    double earliest = INFINITY;
    if (!facts->group) {
        refusal = fs_booking_check(cloud, booking);
        return !refusal.cause && fs_booking_try(cloud, booking, cloud->now)
                   ? accept(cloud, booking)
                   : refuse(&refusal, INFINITY);
    }
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        if (facts->pool ? strcmp(facts->pool, pool->policy->name) != 0 : !pool->own.count)
            continue;
        fs_booking_set_pool(booking, pool);
        if (!fs_group_usage_open(pool, booking->group))
            return NULL;
        fs_booking_verdict verdict = fs_booking_check(cloud, booking);
        if (!verdict.cause && fs_booking_try(cloud, booking, cloud->now))
            return accept(cloud, booking);
        if (!verdict.cause) {
            verdict = (fs_booking_verdict){FS_BOOKING_NO_ROOM, .pool = pool->policy->name};
            earliest = fmin(earliest, fs_booking_earliest(cloud, booking, facts));
        }
        if (verdict.cause > refusal.cause || !refusal.pool)
            refusal = verdict;
    }
    return refuse(&refusal, cloud->epoch + earliest);
}

static json_t *answer(const fs_policy *policy, fs_snapshot *snapshot, const fs_node *root)
{
    fs_booking *facts = &snapshot->bookings[snapshot->booking_count];
    fs_cloud cloud;
    fs_round round;
    if (!read_new(policy, snapshot, root, facts))
        return NULL;
    snapshot->booking_count++;
    bool ok = fs_cloud_build(&cloud, policy, snapshot, root->arena) &&
              fs_round_begin(&round, &cloud) && fs_round_settle(&round, cloud.booking_count - 1);
    return ok ? decide(&cloud, &cloud.bookings[cloud.booking_count - 1], facts) : NULL;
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
