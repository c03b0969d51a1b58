#include "round/started.h"

#include "cloud/runs.h"
#include "cloud/terms.h"
#include "round/reserve.h"
#include "round/save_up.h"

static void record(fs_round *round, fs_request_state *request)
{
    fs_round_set_stage(round, request, FS_STARTED);
    request->start = round->cloud->now;
    request->next_started = NULL;
    *(round->started ? &round->last_started->next_started : &round->started) = request;
    round->last_started = request;
    if (request->facts->is_probe) {
        fs_hosts_unplace(request);
        return;
    }
    for (int64_t i = 0; i < request->facts->count; i++) {
        fs_run run = fs_request_placed_run(request, i);
        run.request = request;
        run.next_of_request = request->runs;
        fs_run *added = fs_run_add(&run);
        request->runs = added ? added : request->runs;
    }
}

fs_freed fs_started(fs_round *round, fs_request_state *request)
{
    record(round, request);
    bool had_savings = fs_savings_end(round->cloud, request);
    return (fs_freed){had_savings, fs_reservation_end(request)};
}
