/* fs_plan(): reads a snapshot, runs a round and writes the plan.
 * jansson's *_new functions take their argument also when they fail, and accept NULL. */
#include "cloud/build.h"
#include "cloud/preemptible.h"
#include "cloud/terms.h"
#include "report/deficits.h"
#include "report/explain.h"
#include "report/moves.h"
#include "report/positions.h"
#include "report/spans.h"
#include "report/totals.h"
#include "report/warnings.h"
#include "round/demand.h"
#include "round/round.h"
#include "sim/forecast.h"
#include "snapshot/read.h"
#include "json/writer.h"

#include <math.h>

/* What is only shown. Both are NULL without a forecast. */
typedef struct {
    const fs_position *positions;
    const double *starts;
} outlook;

static void write_starts(const fs_round *round, fs_output *output)
{
    fs_output_list(output, "start");
    for (const fs_request_state *request = round->started; request;
         request = request->next_started) {
        json_t *start = json_pack("{s:s, s:s, s:o}", "id", request->facts->spec.id, "pool",
                                  request->pool->policy->name, "hosts", fs_explain_hosts(request));
        fs_output_item(output, fs_explain_start(request->pool, request, start));
    }
}

/* The forecast's victims leave at once, and real ones after their notice. */
static double start_of(const fs_snapshot *snapshot, const fs_request_state *request,
                       const outlook *ahead)
{
    return request->stage == FS_PREEMPTING ? snapshot->preemption_notice + snapshot->shelve_takes
                                           : ahead->starts[request->number];
}

static json_t *write_wait(const fs_cloud *cloud, const fs_request_state *request,
                          const outlook *ahead)
{
    json_t *wait = fs_explain(cloud, request, request->verdict);
    fs_position position = ahead->positions ? ahead->positions[request->number] : (fs_position){0};
    bool ok = !json_object_set_new(wait, "position", json_integer((json_int_t)position.turn));
    if (ok && ahead->starts)
        ok = !json_object_set_new(wait, "position_in",
                                  position.pool ? json_string(position.pool->policy->name)
                                                : json_null()) &&
             !json_object_set_new(wait, "expected_in",
                                  fs_explain_seconds(start_of(cloud->snapshot, request, ahead)));
    if (ok && request->stage == FS_PREEMPTING)
        ok = !json_object_set_new(wait, "pool", json_string(request->pool->policy->name)) &&
             !json_object_set_new(wait, "kept", fs_explain_hosts(request));
    if (ok)
        return wait;
    json_decref(wait);
    return NULL;
}

static void write_others(const fs_cloud *cloud, const outlook *ahead, fs_output *output)
{
    const fs_request_state *end = cloud->requests + cloud->snapshot->request_count;
    fs_output_list(output, "wait");
    for (const fs_request_state *request = cloud->requests; request < end; request++)
        if (request->stage == FS_PREEMPTING ||
            (request->stage == FS_WAITING &&
             (cloud->snapshot->forecast || !request->facts->is_row) && !fs_round_refuses(request)))
            fs_output_item(output, write_wait(cloud, request, ahead));
    fs_output_list(output, "refuse");
    for (const fs_request_state *request = cloud->requests; request < end; request++)
        if (fs_round_refuses(request))
            fs_output_item(output, fs_explain(cloud, request, request->verdict));
}

static void write_victim(const fs_preemptible *victim, const char *id, const char *cause,
                         fs_output *output)
{
    fs_output_item(output,
                   json_pack("{s:s, s:s, s:s}", "id", victim->spec->id, "for", id, "cause", cause));
}

static const char *cause_of(const fs_preemptible *victim, const fs_request_state *request)
{
    if (victim->is_for_idleness || !fs_preemptible_when_busy(victim))
        return "idle";
    if (victim->has_yielded && request->reservation &&
        fs_span_binds(&request->reservation->span, victim->owner))
        return "reservation";
    return victim->is_for_guarantee ? "guarantee" : "share";
}

static void write_victims(const fs_round *round, fs_output *output)
{
    const fs_cloud *cloud = round->cloud;
    fs_output_list(output, "preempt");
    for (size_t i = 0; round->preempting_count && i < cloud->snapshot->request_count; i++) {
        const fs_request_state *request = &cloud->requests[i];
        for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
            write_victim(victim, request->facts->spec.id, cause_of(victim, request), output);
    }
    for (size_t i = 0; cloud->booking_count && i < cloud->snapshot->server_count; i++) {
        const fs_preemptible *victim = cloud->server_runs[i]->preemptible;
        if (victim && victim->cleared_for)
            write_victim(victim, victim->cleared_for->id, "booking", output);
    }
}

static void write_expiries(const fs_cloud *cloud, fs_output *output)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    fs_output_list(output, "expire");
    for (const fs_server *server = snapshot->servers;
         server < snapshot->servers + snapshot->server_count; server++) {
        fs_at_end at_end = server->ends_in <= 0 && !(server->moving && server->moving->is_vacating)
                               ? fs_server_at_end(cloud, server)
                               : FS_YIELD;
        if (at_end != FS_YIELD)
            fs_output_item(output, json_pack("{s:s, s:s}", "id", server->spec.id, "at_end",
                                             fs_at_end_name(at_end)));
    }
}

static void write_spans(const fs_cloud *cloud, fs_output *output)
{
    fs_output_key(output, "reservations");
    fs_output_item(output, fs_reservations_write(cloud, false));
    fs_output_list(output, "bookings");
    for (size_t i = 0; i < cloud->booking_count; i++)
        if (!isinf(cloud->bookings[i].from))
            fs_output_item(output, fs_booking_write(cloud, &cloud->bookings[i]));
}

static double next_change(fs_round *round)
{
    const fs_snapshot *snapshot = round->cloud->snapshot;
    if (!round->queues->lines.request_count && !round->cloud->booking_count)
        round->due = INFINITY;
    for (size_t i = 0; i < snapshot->server_count; i++)
        fs_round_due(round, snapshot->servers[i].ends_in);
    return round->due;
}

static json_t *write_state(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    double again = next_change(round);
    json_t *state = json_pack("{s:[], s:[], s:o, s:o}", "warnings", "warning_details", "again_in",
                              isinf(again) ? json_null() : json_real(again), "carried",
                              fs_carried_write(cloud));
    if (state &&
        fs_warnings_write(cloud, json_object_get(state, "warnings"),
                          json_object_get(state, "warning_details")) &&
        fs_credits_write(cloud, state))
        return state;
    json_decref(state);
    return NULL;
}

/* Idle room is charged only once, so the caller must get the result. */
static bool has_news_of_deficits(const fs_snapshot *snapshot)
{
    bool has = snapshot->writes_deficits;
    for (size_t i = 0; i < snapshot->reservation_count; i++)
        has |= fs_idled_in_vain(&snapshot->reservations[i]);
    return has;
}

static char *run(fs_cloud *cloud)
{
    fs_round round;
    outlook ahead = {0};
    if (!fs_round_begin(&round, cloud))
        return NULL;
    round.explains = true;
    if (!fs_round_run(&round))
        return NULL;
    if (cloud->snapshot->forecast && (round.queues->lines.request_count || round.preempting_count))
        ahead = (outlook){fs_positions_find(&round),
                          fs_forecast(cloud->policy, cloud->snapshot, cloud->arena)};
    if (cloud->arena->failed)
        return NULL;
    fs_output output = {0};
    write_starts(&round, &output);
    write_others(cloud, &ahead, &output);
    write_victims(&round, &output);
    fs_drained_write(cloud, &output);
    fs_moves_write(cloud, &output);
    write_expiries(cloud, &output);
    write_spans(cloud, &output);
    if (cloud->snapshot->forecast)
        fs_demand_count_waiting(&round);
    if (has_news_of_deficits(cloud->snapshot))
        fs_deficits_write(cloud, &output);
    fs_totals_write(cloud, &output);
    return fs_output_finish(&output, write_state(&round), cloud->arena);
}

char *fs_plan(const fs_policy *policy, fs_text snapshot, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_cloud cloud;
    char *text = NULL;
    if (fs_snapshot_read(&facts, policy, snapshot, &arena) &&
        fs_snapshot_check_time(&facts, policy, &arena) &&
        fs_cloud_build(&cloud, policy, &facts, &arena))
        text = run(&cloud);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}
