#include "cloud/preemptible.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/spans.h"
#include "policy/idle.h"

fs_preemptible *fs_preemptible_add(fs_run *run)
{
    const fs_server_spec *spec = run->spec;
    fs_host *host = run->host;
    fs_pool *pool = host->pool;
    fs_preemptible *server = FS_NEW(pool->cloud->arena, fs_preemptible, 1);
    if (!server)
        return NULL;
    *server = (fs_preemptible){
        run, spec, run->owner, host, run->server_group, .next = host->preemptibles};
    for (size_t i = 0; i < spec->resources.count; i++) {
        const fs_amount *amount = &spec->resources.items[i];
        if (pool->capacity[amount->class])
            server->size += (double)amount->value / (double)pool->capacity[amount->class];
    }
    server->number = pool->cloud->preemptibles_made++;
    pool->preemptible_count++;
    return run->preemptible = host->preemptibles = server;
}

bool fs_preemptible_add_idle(fs_run *run, const fs_server *server)
{
    if (server->idle_for <= 0 || !run->host || run->is_down)
        return true;
    fs_pool *pool = run->pool;
    const fs_idle *idle = fs_idle_of(pool->policy, pool->usages[run->owner->group]->group);
    if (!idle->after || idle->reports_only || server->idle_for < (double)idle->after ||
        !(server->is_stopped || fs_idle_can_measure(idle, &run->spec->resources)))
        return true;
    if (!run->preemptible && !fs_preemptible_add(run))
        return false;
    run->preemptible->idle_for = server->idle_for;
    pool->has_idle_servers = true;
    return true;
}

bool fs_preemptible_when_busy(const fs_preemptible *server)
{
    return server->run->is_preemptible || server->has_yielded;
}

void fs_preemptible_remove(fs_preemptible *server)
{
    fs_preemptible **link = &server->host->preemptibles;
    while (*link != server)
        link = &(*link)->next;
    *link = server->next;
    server->host->pool->preemptible_count--;
}

void fs_preemptible_assign(fs_preemptible *server, fs_request_state *request)
{
    server->leaving_for = request;
    server->next_victim = request->victims;
    request->victims = server;
}

void fs_preemptible_unassign(fs_preemptible *server)
{
    fs_preemptible **link = &server->leaving_for->victims;
    while (*link != server)
        link = &(*link)->next_victim;
    *link = server->next_victim;
    server->leaving_for = NULL;
}

void fs_preemptible_count_out(fs_preemptible *server, bool taken)
{
    int64_t times = taken ? -1 : 1;
    server->taken = server->run->is_taken = taken;
    if (server->server_group)
        server->server_group->victims -= times;
    const fs_run *run = server->run;
    if (taken)
        fs_run_unplan(run);
    else
        fs_run_plan(run);
    fs_run_try_charge(run, times);
}

void fs_preemptible_set_taken(fs_preemptible *server, bool taken)
{
    if (server->taken != taken) {
        fs_preemptible_count_out(server, taken);
        fs_host_changed(server->host, taken);
    }
}

int fs_preemptible_compare(const void *left, const void *right)
{
    const fs_preemptible *a = *(fs_preemptible *const *)left;
    const fs_preemptible *b = *(fs_preemptible *const *)right;
    if (a->idle_for != b->idle_for)
        return FS_ORDER(b->idle_for, a->idle_for);
    if (a->size != b->size)
        return FS_ORDER(b->size, a->size);
    if (a->owner->group != b->owner->group)
        return FS_ORDER(a->owner->group, b->owner->group);
    if (a->server_group != b->server_group)
        return FS_ORDER((uintptr_t)a->server_group, (uintptr_t)b->server_group);
    return FS_ORDER(a->number, b->number);
}
