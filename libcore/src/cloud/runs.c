#include "cloud/runs.h"

#include "cloud/charge.h"
#include "cloud/preemptible.h"
#include "cloud/server_groups.h"
#include "cloud/spans.h"

#include <math.h>

static bool has_known_end(const fs_run *run)
{
    return !isinf(run->end) && !run->is_down && !run->is_stand_in;
}

static bool list_end(fs_run *run)
{
    return !has_known_end(run) ||
           fs_heap_push(&run->pool->ends,
                        (fs_heap_entry){fs_run_frees_room_at(run), 0, run, &run->slot},
                        run->pool->cloud->arena);
}

static void unlist_end(const fs_run *run)
{
    if (has_known_end(run))
        fs_heap_take(&run->pool->ends, run->slot);
}

static void link_to_host(fs_run *run)
{
    run->previous = NULL;
    run->next = run->host->runs;
    if (run->next)
        run->next->previous = run;
    run->host->runs = run;
    fs_run_plan(run);
}

static void unlink_from_host(const fs_run *run)
{
    fs_server_group_move(run->server_group, run->host, -1);
    fs_run_unplan(run);
    *(run->previous ? &run->previous->next : &run->host->runs) = run->next;
    if (run->next)
        run->next->previous = run->previous;
}

/* Those of the servers that end, and of the preemptible ones. */
static bool join_lists(fs_run *run)
{
    return list_end(run) &&
           (!run->is_preemptible || !run->host || run->is_down || fs_preemptible_add(run));
}

bool fs_run_list(fs_run *run)
{
    fs_host *host = run->host;
    run->has_paid = true;
    if (run->booking) {
        run->next_booked = run->booking->runs;
        run->booking->runs = run;
    }
    if (host)
        link_to_host(run);
    return !run->pool->cloud->arena->failed && join_lists(run);
}

fs_run *fs_run_add(const fs_run *run)
{
    fs_cloud *cloud = run->pool->cloud;
    fs_run *copy = cloud->spare_runs ? cloud->spare_runs : FS_NEW(cloud->arena, fs_run, 1);
    if (!copy)
        return NULL;
    cloud->spare_runs = copy->next;
    *copy = *run;
    return fs_run_list(copy) ? copy : NULL;
}

bool fs_run_yield(fs_run *run)
{
    if (!run->host || run->is_down)
        return true;
    if (!run->preemptible && !fs_preemptible_add(run))
        return false;
    run->preemptible->has_yielded = true;
    return true;
}

void fs_run_move_end(fs_run *run, double end)
{
    fs_run_charge(run, -1);
    unlist_end(run);
    fs_run_unplan(run);
    run->end = end;
    fs_run_plan(run);
    list_end(run);
    fs_run_charge(run, 1);
}

/* For a server that leaves a disabled host, or is put back there. */
static bool set_down(fs_run *run, bool is_down, fs_host *host)
{
    unlist_end(run);
    if (run->preemptible)
        fs_preemptible_remove(run->preemptible);
    run->preemptible = NULL;
    run->is_down = is_down;
    run->host = host;
    return join_lists(run);
}

bool fs_run_relocate(fs_run *run, fs_host *to)
{
    fs_run_charge(run, -1);
    unlink_from_host(run);
    bool ok = run->is_down != to->facts->up || set_down(run, !to->facts->up, to);
    fs_preemptible *preemptible = run->preemptible;
    if (preemptible && preemptible->host != to) {
        fs_preemptible_remove(preemptible);
        preemptible->host = to;
        preemptible->next = to->preemptibles;
        to->preemptibles = preemptible;
        to->pool->preemptible_count++;
    }
    run->host = to;
    link_to_host(run);
    fs_run_charge(run, 1);
    return fs_server_group_move(run->server_group, to, 1) && ok;
}

static void unlist_booked(const fs_run *run)
{
    fs_run **link = run->booking ? &run->booking->runs : NULL;
    while (link && *link != run)
        link = &(*link)->next_booked;
    if (link)
        *link = run->next_booked;
}

void fs_run_leave_booking(fs_run *run)
{
    if (!run->booking)
        return;
    fs_run_charge(run, -1);
    if (run->host)
        fs_run_unplan(run);
    unlist_booked(run);
    unlist_end(run);
    run->booking = NULL;
    list_end(run);
    if (run->host)
        fs_run_plan(run);
    fs_run_charge(run, 1);
}

void fs_run_end(fs_run *run)
{
    fs_cloud *cloud = run->pool->cloud;
    fs_run_charge(run, -1);
    unlist_end(run);
    if (run->preemptible)
        fs_preemptible_remove(run->preemptible);
    unlist_booked(run);
    if (run->host)
        unlink_from_host(run);
    run->next = cloud->spare_runs;
    cloud->spare_runs = run;
}
