#include "report/explain.h"

#include "base/dates.h"
#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/moves.h"
#include "cloud/server_groups.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "round/owed.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* "2 x (4 VCPU, 8192 MEMORY_MB)", cores first. Class names are ASCII, so it may be cut anywhere. */
static void describe(const fs_request *request, char *text, size_t size)
{
    const fs_amounts *resources = &request->spec.resources;
    size_t used = 0;
    if (request->count > 1)
        used += (size_t)snprintf(text, size, "%" PRId64 " x (", request->count);
    for (size_t i = resources->count; i > 0 && used < size; i--)
        used += (size_t)snprintf(text + used, size - used, "%" PRId64 " %s%s",
                                 resources->items[i - 1].value, resources->items[i - 1].name,
                                 i > 1 ? ", " : "");
    if (request->count > 1 && used < size)
        snprintf(text + used, size - used, ")");
}

static json_t *explain_user_limit(const fs_verdict *verdict)
{
    const fs_group_usage *usage = verdict->usage;
    size_t c = verdict->need->class;
    int64_t limit = fs_quantity_ceil(fs_quantities_get(&usage->settings->user_limit, c),
                                     verdict->pool->capacity[c]);
    return json_sprintf(verdict->when == FS_EVER
                            ? "the request of user %s alone is over %s's limit of %" PRId64
                              " %s for each user in %s"
                            : "user %s would pass %s's limit of %" PRId64 " %s for each user in %s",
                        verdict->limited->user->name, usage->group->name, limit,
                        verdict->need->name, verdict->pool->policy->name);
}

static json_t *explain_limit(const fs_verdict *verdict)
{
    const fs_group_usage *usage = verdict->usage;
    if (verdict->is_saved_for_another)
        return json_sprintf(
            "the rest of %s's limit%s in %s is saved for a request that has waited long",
            usage->group->name, verdict->limited ? " for each user" : "",
            verdict->pool->policy->name);
    if (verdict->limited)
        return explain_user_limit(verdict);
    return json_sprintf(verdict->when == FS_EVER
                            ? "the request alone is over %s's limit of %" PRId64 " %s in %s"
                            : "%s would pass its limit of %" PRId64 " %s in %s",
                        usage->group->name, usage->limit[verdict->need->class], verdict->need->name,
                        verdict->pool->policy->name);
}

static json_t *explain_credits(const fs_verdict *verdict)
{
    const fs_credit_balance *balance = verdict->balance;
    const char *kind = balance->of_user ? "user " : "";
    const char *pool = verdict->pool->policy->name;
    if (verdict->cause == FS_OVER_BUDGET)
        return json_sprintf(
            "what is left of %s%s's budget does not cover %s in %s", kind, balance->name,
            balance->settings->charge == FS_AT_LAUNCH ? "the launch" : "one more hour", pool);
    if (verdict->is_saved_for_another)
        return json_sprintf("the rest of %s%s's cap is saved for a request that has waited long",
                            kind, balance->name);
    double cap = (double)balance->settings->in_use / FS_MILLION;
    if (verdict->when == FS_EVER)
        return json_sprintf("the request alone is over %s%s's cap of %.15g credits in %s", kind,
                            balance->name, cap, pool);
    return json_sprintf("%s%s would use %.15g of %.15g credits in %s", kind, balance->name,
                        verdict->would_use / FS_MILLION, cap, pool);
}

static const char *why_no_end(const fs_request_state *request, const fs_pool *pool)
{
    return fs_request_outlasts_term(pool, request)
               ? "; this server cannot be shelved, so it counts as having no end"
               : "";
}

/* The filter knows no fair shares, and says nothing of them. */
static const char *reservation_of(const fs_request_state *request, const fs_pool *pool)
{
    const fs_reservation *reservation = request->reservation;
    if (fs_binds_all(reservation))
        return reservation->span.pool == pool ? "; hosts are reserved for it" : "";
    const fs_share *user = pool->members[request->owner->index].share;
    if (!user || user->next_size == 0 || !pool->policy->reserve_for ||
        fs_request_due_or_paid(pool, request) > pool->cloud->now ||
        !fs_request_owed(pool, request).group)
        return "";
    return "; it is not owed room yet, as it would pass its fair share";
}

static json_t *explain_booked(const fs_request_state *request, const fs_verdict *verdict)
{
    char until[FS_DATE_SIZE];
    char longest[FS_DURATION_SIZE];
    const fs_pool *pool = verdict->pool;
    return json_sprintf("the room in %s is booked or drained%s%s%s%s%s%s", pool->policy->name,
                        verdict->booked_until > 0 ? " until " : "",
                        verdict->booked_until > 0
                            ? fs_date_format(pool->cloud->epoch + verdict->booked_until, until)
                            : "",
                        verdict->longest_term ? "; a time limit of up to " : "",
                        verdict->longest_term ? fs_duration_format(verdict->longest_term, longest)
                                              : "",
                        verdict->longest_term ? " would start now" : "", why_no_end(request, pool));
}

static json_t *explain_room(const fs_request_state *request, const fs_verdict *verdict)
{
    char wanted[200] = "";
    describe(request->facts, wanted, sizeof wanted);
    const char *pool = verdict->pool->policy->name;
    if (request->stage == FS_PREEMPTING)
        return json_sprintf("preempting servers to make room for %s in %s", wanted, pool);
    if (request->reservation && fs_moves_are_for(verdict->pool->cloud, request->facts->spec.id))
        return json_sprintf("moving servers to make room for %s in %s", wanted, pool);
    if (verdict->cause == FS_POOL_EMPTY)
        return json_sprintf(verdict->pool->own.count
                                ? "an aggregate of %s has no hosts just now"
                                : "the aggregates of %s have no hosts just now",
                            pool);
    if (verdict->need)
        return json_sprintf("the rest of %s's limit of %" PRId64
                            " %s in %s is held for another group's guarantee",
                            verdict->usage->group->name,
                            verdict->usage->limit[verdict->need->class], verdict->need->name, pool);
    if (verdict->is_for_devices)
        return json_sprintf("the room in %s is held so that guaranteed devices, such as GPUs, keep "
                            "their cores and memory",
                            pool);
    if (verdict->cause == FS_RESERVED)
        return json_sprintf("the room in %s is being saved up for a request that has waited long%s",
                            pool, why_no_end(request, verdict->pool));
    if (verdict->cause == FS_BOOKED)
        return explain_booked(request, verdict);
    if (verdict->cause == FS_GUARANTEED_TO_OTHERS)
        return json_sprintf("the room in %s is held for another group's guarantee", pool);
    if (verdict->when != FS_EVER)
        return json_sprintf(
            "no room for %s in %s%s%s", wanted, pool,
            fs_server_group_is_strict(request->server_group) ? " that suits its server group" : "",
            reservation_of(request, verdict->pool));
    if (request->facts->count > 1)
        return json_sprintf(
            "the hosts of %s could not hold %s%s even if empty", pool, wanted,
            fs_server_group_is_strict(request->server_group) ? " in one server group" : "");
    return json_sprintf("no host in %s has %s", pool, wanted);
}

static json_t *explain_no_hosts(const fs_policy *policy, const fs_request *request,
                                const char **reason)
{
    if (!request->pool)
        return json_string("there is no host that the request may use");
    if (FS_FIND(policy->pools, policy->pool_count, request->pool))
        return json_sprintf("no host for the request is in %s, which fairshare:pool names",
                            request->pool);
    *reason = "access";
    return json_sprintf("fairshare:pool names \"%s\", and there is no such pool", request->pool);
}

const char *fs_explain_reason(fs_cause cause)
{
    static const char *const reasons[FS_NO_HOSTS + 1] = {
        [FS_TOO_EARLY] = "not_before", [FS_BOOKED] = "booked",
        [FS_OVER_LIMIT] = "limit",     [FS_OVER_CAP] = "credits",
        [FS_OVER_BUDGET] = "credits",  [FS_TOO_LONG] = "time_limit",
        [FS_RESERVED] = "reserved",    [FS_GUARANTEED_TO_OTHERS] = "guarantee",
        [FS_NO_ACCESS] = "access",
    };
    return reasons[cause] ? reasons[cause] : "capacity";
}

static json_t *refuse_time_limit(const fs_request_state *request, const fs_pool *pool)
{
    char asked[FS_DURATION_SIZE];
    char allowed[FS_DURATION_SIZE];
    int64_t most = fs_request_term(pool, request).most;
    int64_t least = request->facts->min_time_limit;
    bool is_flavors = most == request->facts->max_time_limit;
    json_t *detail =
        json_sprintf("fairshare:%stime_limit asks for %s, and the maximum %s%s is %s",
                     least > most ? "min_" : "",
                     fs_duration_format(least > most ? least : request->facts->time_limit, asked),
                     is_flavors ? "for this flavor" : "in ", is_flavors ? "" : pool->policy->name,
                     fs_duration_format(most, allowed));
    return json_pack("{s:s, s:s, s:o, s:I}", "id", request->facts->spec.id, "reason",
                     fs_explain_reason(FS_TOO_LONG), "detail", detail, "max_time_limit",
                     (json_int_t)most);
}

json_t *fs_explain(const fs_cloud *cloud, const fs_request_state *request,
                   const fs_verdict *verdict)
{
    const char *reason = fs_explain_reason(verdict->cause);
    json_t *detail = NULL;
    switch (request->stage == FS_PREEMPTING ? FS_NO_ROOM : verdict->cause) {
    case FS_OVER_LIMIT:
        detail = explain_limit(verdict);
        break;
    case FS_OVER_CAP:
    case FS_OVER_BUDGET:
        detail = explain_credits(verdict);
        break;
    case FS_TOO_LONG:
        return refuse_time_limit(request, verdict->pool);
    case FS_TOO_EARLY:
        detail = json_string("the time that fairshare:not_before names has not come");
        break;
    case FS_PAUSED:
        detail = json_sprintf("Nova found no valid host in %s at the last try",
                              verdict->pool->policy->name);
        break;
    case FS_NO_ROOM:
    case FS_RESERVED:
    case FS_BOOKED:
    case FS_GUARANTEED_TO_OTHERS:
    case FS_POOL_EMPTY:
        detail = explain_room(request, verdict);
        break;
    case FS_NO_ACCESS:
        detail = json_sprintf("%s has no access to %s%s", verdict->usage->group->name,
                              verdict->pool->policy->name,
                              request->facts->pool ? ", which fairshare:pool names" : "");
        break;
    default:
        detail = explain_no_hosts(cloud->policy, request->facts, &reason);
    }
    return json_pack("{s:s, s:s, s:o}", "id", request->facts->spec.id, "reason", reason, "detail",
                     detail);
}

json_t *fs_explain_seconds(double seconds)
{
    return isinf(seconds) ? json_null() : json_integer((json_int_t)ceil(seconds - 1e-3));
}

json_t *fs_explain_size(const fs_amounts *size, int64_t count)
{
    json_t *object = json_object();
    for (const fs_amount *it = size->items; it < size->items + size->count; it++)
        if (json_object_set_new(object, it->name,
                                json_integer(FS_MIN(it->value * count, (int64_t)FS_MAX_AMOUNT)))) {
            json_decref(object);
            return NULL;
        }
    return object;
}

json_t *fs_explain_hosts(const fs_request_state *request)
{
    json_t *hosts = json_array();
    for (int64_t i = 0; i < request->facts->count; i++)
        if (json_array_append_new(hosts, json_string(request->placed[i]->facts->name))) {
            json_decref(hosts);
            return NULL;
        }
    return hosts;
}

json_t *fs_explain_set(const fs_cloud *cloud, const fs_host_set *set)
{
    json_t *hosts = json_array();
    for (size_t i = 0; i < set->count; i++)
        if (json_array_append_new(hosts, json_string(cloud->hosts[set->hosts[i]].facts->name))) {
            json_decref(hosts);
            return NULL;
        }
    return hosts;
}

static bool add_term(const fs_term *term, json_t *answer)
{
    return !json_object_set_new(answer, "time_limit", fs_seconds_write(term->length)) &&
           (term->length == FS_UNLIMITED ||
            (!json_object_set_new(answer, "at_end", json_string(fs_at_end_name(term->at_end))) &&
             !json_object_set_new(answer, "notice", json_integer(term->notice))));
}

static bool add_users_choice(const fs_request *request, const fs_term *term, json_t *answer)
{
    return !request->user_deletes || term->at_end != FS_DELETE || term->length == FS_UNLIMITED ||
           !json_object_set_new(answer, "policy_at_end",
                                json_string(fs_at_end_name(term->policy_at_end)));
}

static json_t *write_booked(const fs_booking_state *booking, const fs_request_state *request)
{
    return booking ? json_pack("{s:s, s:b, s:o*}", "booking", booking->id, "prepaid",
                               fs_is_prepaid(booking, &request->facts->spec), "is_members",
                               booking->user ? json_true() : NULL)
                   : json_null();
}

static bool add_rooms(const fs_request_state *request, json_t *answer)
{
    bool ok = !request->rooms || !json_object_set_new(answer, "rooms", json_array());
    for (int64_t i = 0; ok && request->rooms && i < request->facts->count; i++)
        ok = !json_array_append_new(json_object_get(answer, "rooms"),
                                    write_booked(request->rooms[i], request));
    return ok;
}

static bool add_booking(const fs_cloud *cloud, const fs_request_state *request, const fs_term *term,
                        json_t *answer)
{
    const fs_booking_state *booking = request->booking;
    double end = cloud->now + (double)term->length + 1 < booking->until
                     ? cloud->now + (double)term->length
                     : booking->until;
    return !json_object_update_new(answer, write_booked(booking, request)) &&
           !json_object_set_new(answer, "ends_at", json_integer(llround(cloud->epoch + end))) &&
           add_rooms(request, answer);
}

/* A term that has shrunk ends just in time, so it cannot count from the launch as others do. */
static bool add_fixed_end(const fs_cloud *cloud, const fs_request_state *request, json_t *answer)
{
    double end = floor(cloud->epoch + cloud->now) + (double)request->length;
    return !request->length || cloud->snapshot->now <= 0 ||
           !json_object_set_new(answer, "ends_at", json_integer((json_int_t)end));
}

json_t *fs_explain_start(const fs_pool *pool, const fs_request_state *request, json_t *answer)
{
    int64_t size = request->server_group ? request->server_group->size : 0;
    fs_term term = fs_request_term(pool, request);
    if (add_term(&term, answer) && add_users_choice(request->facts, &term, answer) &&
        (request->booking ? add_booking(pool->cloud, request, &term, answer)
                          : add_fixed_end(pool->cloud, request, answer)) &&
        (!size || !json_object_set_new(answer, "group_size", json_integer(size))))
        return answer;
    json_decref(answer);
    return NULL;
}
