#include "cloud/moves.h"

#include "cloud/charge.h"
#include "cloud/runs.h"

#include <math.h>
#include <string.h>

static fs_move *list(fs_run *run, fs_run *stand_in, const char *cause)
{
    fs_cloud *cloud = stand_in->pool->cloud;
    fs_move *move = cloud->spare_moves ? cloud->spare_moves : FS_NEW(cloud->arena, fs_move, 1);
    if (!move)
        return NULL;
    cloud->spare_moves = move->next;
    *move = (fs_move){run, stand_in, cause, .is_new = true, .next = cloud->moves};
    stand_in->move = move;
    stand_in->pool->stand_ins++;
    if (run)
        run->move = move;
    return cloud->moves = move;
}

static fs_move *add(fs_run *run, fs_host *host, double end, bool is_vacating, const char *cause)
{
    fs_run *stand_in =
        fs_run_add(&(fs_run){end, .spec = run->spec, .owner = run->owner, .pool = run->pool,
                             .host = host, .is_stand_in = true, .is_vacating = is_vacating});
    if (stand_in)
        fs_run_charge(stand_in, 1);
    return stand_in ? list(run, stand_in, cause) : NULL;
}

/* When the pool next has a turn free, if its moves go in the order in which they were planned. */
static double next_turn(const fs_pool *pool)
{
    int64_t turns = pool->policy->moves_at_once;
    for (const fs_move *move = pool->stand_ins >= (size_t)turns ? pool->cloud->moves : NULL; move;
         move = move->next)
        if (move->stand_in->pool == pool && !move->awaits_room && !--turns)
            return fmax(move->stand_in->end, pool->cloud->now);
    return pool->cloud->now;
}

fs_move *fs_move_plan(fs_run *run, fs_host *to, const char *cause)
{
    fs_host *from = run->host;
    double end = next_turn(run->pool);
    for (const fs_run *other = from->runs; other; other = other->next)
        end = other->is_stand_in && other->is_vacating && other->end > end ? other->end : end;
    return fs_run_relocate(run, to) ? add(run, from, end + FS_MOVE_SECONDS, true, cause) : NULL;
}

fs_move *fs_move_await(fs_run *run, fs_host *to, const char *cause)
{
    fs_move *move = add(run, to, run->end, false, cause);
    if (move)
        move->awaits_room = true;
    return move;
}

static void begin(fs_move *move)
{
    move->has_begun = true;
    move->stand_in->pool->moves_under_way++;
    if (move->run)
        move->run->stays_until = move->run->pool->cloud->now + FS_DAY;
}

void fs_move_begin_if_free(fs_move *move)
{
    const fs_pool *pool = move->stand_in->pool;
    bool is_free = !move->awaits_room && pool->moves_under_way < pool->policy->moves_at_once;
    for (const fs_run *other = move->stand_in->host->runs; is_free && other; other = other->next)
        is_free = !other->is_stand_in || !other->move->has_begun;
    if (!is_free)
        return;
    begin(move);
    if (move->stand_in->end > pool->cloud->now + FS_MOVE_SECONDS)
        fs_run_move_end(move->stand_in, pool->cloud->now + FS_MOVE_SECONDS);
}

static void remove_at(fs_move **link)
{
    fs_move *move = *link;
    fs_pool *pool = move->stand_in->pool;
    *link = move->next;
    pool->stand_ins--;
    pool->moves_under_way -= move->has_begun;
    fs_run_end(move->stand_in);
    if (move->run)
        move->run->move = NULL;
    move->next = pool->cloud->spare_moves;
    pool->cloud->spare_moves = move;
}

static fs_move **link_of(const fs_move *move)
{
    fs_move **link = &move->stand_in->pool->cloud->moves;
    while (*link != move)
        link = &(*link)->next;
    return link;
}

static void undo_at(fs_move **link)
{
    const fs_move *move = *link;
    if (!move->awaits_room)
        fs_run_relocate(move->run, move->stand_in->host);
    remove_at(link);
}

void fs_move_undo(fs_move *move)
{
    undo_at(link_of(move));
}

void fs_moves_undo_latest(fs_cloud *cloud, size_t count)
{
    for (; count; count--)
        undo_at(&cloud->moves);
}

void fs_move_finish(fs_move *move)
{
    remove_at(link_of(move));
}

void fs_moves_undo_planned(fs_cloud *cloud)
{
    for (fs_move **link = &cloud->moves; *link;) {
        (*link)->is_new = false;
        if ((*link)->has_begun)
            link = &(*link)->next;
        else
            undo_at(link);
    }
}

/* A move to another pool is an admin's own, and holds no room here. */
bool fs_moves_restore(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    for (size_t i = 0; i < snapshot->server_count; i++) {
        const fs_move_facts *facts = snapshot->servers[i].moving;
        if (!facts)
            continue;
        fs_run *run = cloud->server_runs[i];
        fs_host *to = facts->to ? &cloud->hosts[facts->to - snapshot->hosts] : NULL;
        if (!run->is_stand_in && (!to || to == run->host || to->pool != run->pool))
            continue;
        fs_move *move =
            run->is_stand_in ? list(NULL, run, facts->cause) : fs_move_plan(run, to, facts->cause);
        if (!move)
            return false;
        if (move->run)
            fs_run_move_end(move->stand_in,
                            FS_MOVE_SECONDS - (facts->ago < FS_MOVE_SECONDS ? facts->ago : 0));
        begin(move);
    }
    return true;
}

bool fs_moves_are_for(const fs_cloud *cloud, const char *cause)
{
    const fs_move *move = cloud->moves;
    while (move && strcmp(move->cause, cause) != 0)
        move = move->next;
    return move != NULL;
}
