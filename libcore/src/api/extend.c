/* fs_extend(): whether a running server may have more time. */
#include "api/question.h"
#include "base/sorted.h"
#include "cloud/build.h"
#include "round/extension.h"
#include "round/round.h"

#include <math.h>

static json_t *write_seconds(double seconds)
{
    return isinf(seconds) ? json_null() : json_integer((json_int_t)floor(seconds + 1e-3));
}

static json_t *refuse(const char *reason, json_t *detail, double latest)
{
    return json_pack("{s:b, s:s, s:o, s:o}", "granted", false, "reason", reason, "detail", detail,
                     "latest_in", write_seconds(latest));
}

static json_t *explain(const fs_latest_end *latest, const fs_run *run, double end)
{
    char most[FS_DURATION_SIZE];
    switch (latest->by) {
    case FS_BY_MAXIMUM:
        return refuse("time_limit",
                      json_sprintf("the maximum is %s from now",
                                   fs_duration_format((int64_t)latest->end, most)),
                      end);
    case FS_BY_RESERVATION:
        return refuse("reserved",
                      json_string("its room is reserved for a request that has waited long"), end);
    case FS_BY_BOOKING:
        return refuse("booked",
                      json_string(run->booking
                                      ? "it ends with the window of its booking"
                                      : "its room is booked, or its host is to be drained"),
                      end);
    case FS_BY_BUDGET:
        return refuse("credits",
                      json_sprintf("%s%s's budget would run out",
                                   latest->balance->of_user ? "user " : "", latest->balance->name),
                      end);
    default:
        return refuse("share",
                      json_string("a request of a group with a better standing waits for its room"),
                      end);
    }
}

static json_t *decide(const fs_round *round, const fs_server *server, int64_t asked,
                      int64_t flavor_most)
{
    const fs_cloud *cloud = round->cloud;
    const fs_run *run = cloud->server_runs[server - cloud->snapshot->servers];
    const fs_time_limit *limit = run->pool->usages[run->owner->group]->time_limit;
    int64_t most = fs_term_of(limit, 0, flavor_most).most;
    if (isinf(server->ends_in))
        return refuse("no_end", json_string("it has no end"), INFINITY);
    if (server->is_leaving || (server->ends_in <= 0 && !run->yields))
        return refuse("ending", json_string("it is already being stopped"),
                      fmax(server->ends_in, 0));
    fs_latest_end latest =
        fs_extension_latest(round, run, most == FS_UNLIMITED ? FS_MAX_DURATION : (double)most);
    if (cloud->arena->failed)
        return NULL;
    double possible = fmax(fmax(floor(latest.end), server->ends_in), 0);
    /* With no maximum, as long as possible is one more default term. */
    double wanted = asked ? (double)asked : possible;
    if (!asked && most == FS_UNLIMITED)
        wanted = fmin(possible,
                      fmax(server->ends_in, 0) + (double)(limit->usual ? limit->usual : FS_DAY));
    if (wanted > possible ||
        (!asked && latest.by != FS_BY_MAXIMUM && possible < fmax(server->ends_in, 0) + 1))
        return explain(&latest, run, possible);
    double end = fmax(wanted, server->ends_in);
    return json_pack("{s:b, s:o, s:I}", "granted", true, "ends_in",
                     wanted > server->ends_in ? write_seconds(end) : json_real(end), "notice",
                     (json_int_t)FS_MIN(limit->notice, (int64_t)(end / 4)));
}

static json_t *answer(const fs_policy *policy, fs_snapshot *snapshot, const fs_node *root)
{
    const char *id = "";
    int64_t asked = 0;
    int64_t flavor_most = 0;
    if (!fs_node_record(root, "id, time_limit, max_time_limit") ||
        !fs_node_required_name(FS_KEY(root, "id"), &id) ||
        !fs_node_duration(FS_KEY(root, "time_limit"), 1, &asked) ||
        !fs_node_duration(FS_KEY(root, "max_time_limit"), 1, &flavor_most))
        return NULL;
    const fs_server *server = FS_FIND(snapshot->servers, snapshot->server_count, id);
    if (!server) {
        fs_node_fail(FS_KEY(root, "id"), "the snapshot has no server \"%s\"", id);
        return NULL;
    }
    fs_cloud cloud;
    fs_round round;
    bool ok = fs_cloud_build(&cloud, policy, snapshot, root->arena) &&
              fs_round_begin(&round, &cloud) && fs_round_run(&round);
    return ok ? decide(&round, server, asked, flavor_most) : NULL;
}

char *fs_extend(const fs_policy *policy, fs_text snapshot, fs_text question, fs_error *error)
{
    return fs_answer(policy, snapshot, question, answer, error);
}
