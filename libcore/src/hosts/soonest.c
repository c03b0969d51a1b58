/* The hosts are in a heap by the time at which each next gains a slot. A host can also lose slots,
 * when the wish comes to overlap a span, so hosts with spans are counted again before a time is
 * accepted. */
#include "hosts/soonest.h"

#include "base/sorted.h"
#include "cloud/server_groups.h"
#include "hosts/room.h"

#include <math.h>

int64_t fs_wish_most(const fs_wish *wish, const fs_host *host)
{
    if (host->pool != wish->pool || !host->facts->up)
        return 0;
    int64_t most = wish->request ? fs_host_slots_when_empty(host, wish->request) : wish->count;
    return wish->allowed ? FS_MIN(most, wish->allowed[host->place]) : most;
}

/* The members of a strict affinity group need one host. */
static int64_t fewest_on_a_host(const fs_wish *wish)
{
    const fs_server_group_state *server_group = wish->request ? wish->request->server_group : NULL;
    return server_group && server_group->facts->affinity == FS_AFFINITY ? wish->count : 1;
}

static fs_room_question question_at(const fs_wish *wish, double time)
{
    fs_room_question question = wish->room;
    question.times = (fs_times){time, time + wish->length, NULL};
    return question;
}

/* A server that yields runs on past its end, so it can only start after the host's last drain. */
static double first_start(const fs_wish *wish, const fs_host *host)
{
    double time = -INFINITY;
    for (const fs_host_span *it = wish->yields ? host->host_spans : NULL; it;
         it = it->next_on_host) {
        const fs_recurrence *repeats = it->span->repeats;
        if (it->span->kind == FS_DRAIN)
            time = fmax(time, repeats ? repeats->last + repeats->length : it->span->until);
    }
    return time;
}

int64_t fs_wish_slots(const fs_wish *wish, const fs_host *host, double time, fs_gone gone)
{
    fs_room_question question = question_at(wish, time);
    question.gone = gone;
    int64_t slots = host->pool == wish->pool && time >= first_start(wish, host)
                        ? fs_room_slots(host, &question)
                        : 0;
    int64_t most = slots ? fs_wish_most(wish, host) : 0;
    slots = FS_MIN(slots, most);
    return slots < fewest_on_a_host(wish) ? 0 : slots;
}

/* The first time from `time` to `latest` at which the host has more than `slots`, or infinity. */
static double next_gain(const fs_wish *wish, const fs_host *host, int64_t slots, double time,
                        double latest)
{
    if (slots >= wish->count || host->pool != wish->pool)
        return INFINITY;
    fs_room_question question = question_at(wish, fmax(time, first_start(wish, host)));
    int64_t wanted = FS_MAX(slots + 1, fewest_on_a_host(wish));
    double gain = fs_room_earliest(host, &question, wanted, latest);
    return isinf(gain) || fs_wish_most(wish, host) < wanted ? INFINITY : gain;
}

static double soonest_for_one(const fs_wish *wish, double from, double latest)
{
    double soonest = INFINITY;
    for (size_t i = 0; i < wish->hosts->count && soonest > from; i++) {
        const fs_host *host = &wish->pool->cloud->hosts[wish->hosts->hosts[i]];
        soonest = fmin(soonest, next_gain(wish, host, 0, from, fmin(latest, soonest)));
    }
    return soonest;
}

typedef struct {
    const fs_wish *wish;
    double latest;
    fs_arena scratch;
    fs_heap gains;  /* an entry's `tie` is its host's index in the wish */
    int64_t *slots; /* per host of the wish */
    int64_t sum;
} search;

static const fs_host *host_at(const search *it, size_t index)
{
    return &it->wish->pool->cloud->hosts[it->wish->hosts->hosts[index]];
}

static void await_gain(search *it, size_t index, double time)
{
    double gain = next_gain(it->wish, host_at(it, index), it->slots[index], time, it->latest);
    if (!isinf(gain))
        fs_heap_push(&it->gains, (fs_heap_entry){gain, index, NULL, NULL}, &it->scratch);
}

/* Returns by how many its slots have grown. */
static int64_t count_again(search *it, size_t index, double time)
{
    int64_t more =
        fs_wish_slots(it->wish, host_at(it, index), time, it->wish->room.gone) - it->slots[index];
    it->slots[index] += more;
    it->sum += more;
    return more;
}

static double soonest_for_many(search *it, double from)
{
    size_t hosts = it->wish->hosts->count;
    for (size_t i = 0; i < hosts; i++)
        await_gain(it, i, from);
    while (it->gains.count) {
        fs_heap_entry next = fs_heap_take(&it->gains, 0);
        if (count_again(it, next.tie, next.key))
            await_gain(it, next.tie, next.key);
        if (it->sum < it->wish->count || fs_heap_first(&it->gains) <= next.key)
            continue;
        for (size_t i = 0; i < hosts; i++)
            if (it->slots[i] && host_at(it, i)->host_spans && count_again(it, i, next.key))
                await_gain(it, i, next.key);
        if (it->sum >= it->wish->count)
            return next.key;
    }
    return INFINITY;
}

double fs_wish_soonest(const fs_wish *wish, double from, double latest)
{
    fs_cloud *cloud = wish->pool->cloud;
    fs_server_group_load_counts(wish->request ? wish->request->server_group : NULL);
    cloud->effort += 1 + (int64_t)wish->hosts->count / 4;
    if (wish->count == 1)
        return soonest_for_one(wish, from, latest);
    search it = {wish, latest, .scratch = fs_scratch_open(cloud->arena)};
    it.slots = FS_NEW(&it.scratch, int64_t, wish->hosts->count);
    double time = it.slots ? soonest_for_many(&it, from) : INFINITY;
    fs_scratch_close(&it.scratch, cloud->arena);
    return time;
}
