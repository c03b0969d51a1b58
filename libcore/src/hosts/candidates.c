/* A bit is set when its host gains room, and cleared when the host is next found to have none. */
#include "hosts/candidates.h"

#include "base/caches.h"
#include "base/sorted.h"
#include "hosts/future_room.h"
#include "hosts/room.h"

#include <string.h>

#define WORD 64 /* bits */

/* Few clouds have more flavors. Beyond so many sizes, a new one starts from the hosts that have
 * room for a rounder size, so that thousands of sizes do not each visit every host. */
#define MANY_SIZES 64

static size_t words_of(const fs_pool *pool)
{
    return (pool->own.count + WORD - 1) / WORD;
}

static uint64_t bit_of(size_t place)
{
    return UINT64_C(1) << place % WORD;
}

bool fs_candidates_allow(const fs_candidates *candidates, size_t place)
{
    return candidates->allowed[place / WORD] & bit_of(place);
}

static bool has_room(const fs_host *host, const fs_amounts *resources)
{
    for (const fs_amount *need = resources->items; need < resources->items + resources->count;
         need++)
        if (need->value > host->capacity[need->class] - host->used[need->class] ||
            need->value > host->max_unit[need->class])
            return false;
    return host->facts->up;
}

/* The first host with room from `*place` on, or NULL. Moves `*place` past it. */
static fs_host *next_with_room(fs_candidates *it, size_t *place)
{
    for (size_t word = *place / WORD, words = words_of(it->pool); word < words; word++) {
        uint64_t left =
            it->bits[word] & (word == *place / WORD ? ~(bit_of(*place) - 1) : UINT64_MAX);
        for (; left; left &= left - 1) {
            size_t at = word * WORD + (size_t)__builtin_ctzll(left);
            fs_host *host = fs_pool_host(it->pool, at);
            if (has_room(host, it->size->resources)) {
                *place = at + 1;
                return host;
            }
            it->bits[word] &= ~bit_of(at);
        }
    }
    return NULL;
}

/* The size with each amount rounded down to its three highest bits, or NULL if it is round already.
 */
static fs_size *rounder_size(fs_cloud *cloud, const fs_size *size)
{
    fs_amounts *rounded = FS_NEW(cloud->arena, fs_amounts, 1);
    fs_amount *items = FS_NEW(cloud->arena, fs_amount, size->resources->count);
    if (!rounded || !items)
        return NULL;
    *rounded = (fs_amounts){size->resources->count, items};
    for (size_t i = 0; i < rounded->count; i++) {
        items[i] = size->resources->items[i];
        int dropped = FS_MAX(WORD - __builtin_clzll((uint64_t)items[i].value) - 3, 0);
        items[i].value = items[i].value >> dropped << dropped;
    }
    return fs_amounts_equal(rounded, size->resources) ? NULL
                                                      : fs_size_of(cloud, rounded, size->hosts);
}

static bool find_allowed(fs_candidates *it)
{
    const fs_pool *pool = it->pool;
    const fs_host_set *set = it->size->hosts ? it->size->hosts : &pool->own;
    uint64_t *allowed = FS_NEW(pool->cloud->arena, uint64_t, words_of(pool));
    for (size_t i = 0; allowed && i < set->count; i++) {
        const fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        if (host->pool == pool)
            allowed[host->place / WORD] |= bit_of(host->place);
        it->has_hosts |= host->pool == pool;
    }
    it->allowed = allowed;
    return allowed != NULL;
}

static fs_candidates *create(fs_pool *pool, const fs_size *size)
{
    fs_cloud *cloud = pool->cloud;
    fs_candidates *it = FS_NEW(cloud->arena, fs_candidates, 1);
    uint64_t *bits = FS_NEW(cloud->arena, uint64_t, words_of(pool));
    if (!it || !bits)
        return NULL;
    *it = (fs_candidates){pool, size, .bits = bits, .gains = pool->gains.count};
    fs_candidates *rounder = !FS_USES_CACHES || size->number < MANY_SIZES
                                 ? NULL
                                 : fs_candidates_of(pool, rounder_size(cloud, size));
    if (rounder) {
        for (size_t place = 0; !rounder->looked && next_with_room(rounder, &place);)
            continue;
        fs_candidates_ever_fit(rounder, 1);
        it->allowed = rounder->allowed;
        it->has_hosts = rounder->has_hosts;
        it->looked = rounder->ever ? 0 : rounder->looked;
    } else if (!find_allowed(it)) {
        return NULL;
    }
    memcpy(bits, rounder ? rounder->bits : it->allowed, words_of(pool) * sizeof *bits);
    return it;
}

fs_candidates *fs_candidates_of(fs_pool *pool, fs_size *size)
{
    if (!size)
        return NULL;
    fs_candidates *it = size->pools[pool->index];
    if (!it)
        return size->pools[pool->index] = create(pool, size);
    if (!FS_USES_CACHES || pool->gains.count - it->gains > pool->own.count) {
        memcpy(it->bits, it->allowed, words_of(pool) * sizeof *it->bits);
        it->gains = pool->gains.count;
    }
    for (; it->gains < pool->gains.count; it->gains++) {
        size_t place = pool->gains.places[it->gains % pool->own.count];
        it->bits[place / WORD] |= it->allowed[place / WORD] & bit_of(place);
    }
    return it;
}

bool fs_candidates_ever_fit(fs_candidates *it, int64_t count)
{
    for (; it->ever < count && it->looked < it->pool->own.count; it->looked++)
        if (fs_candidates_allow(it, it->looked))
            it->ever +=
                fs_host_room(fs_pool_host(it->pool, it->looked), it->size->resources, FS_EVER);
    return it->ever >= count;
}

bool fs_candidates_fit(fs_candidates *it, const fs_run *run, int64_t count)
{
    if (FS_USES_CACHES && it->misfit.count && it->misfit.room_version == it->pool->room_version &&
        count >= it->misfit.count && run->end >= it->misfit.end &&
        run->is_preemptible <= it->misfit.is_preemptible && run->yields >= it->misfit.yields)
        return false;
    int64_t missing = count;
    size_t place = 0;
    bool is_for_owner = false; /* a reservation has had a say that depends on the owner */
    for (const fs_host *host; missing > 0 && (host = next_with_room(it, &place));) {
        int64_t room = missing == 1 ? 1 : fs_host_room(host, it->size->resources, FS_NOW);
        int64_t left = host->host_spans ? fs_host_spans_slots(host, run, NULL, 0) : room;
        missing -= FS_MIN(room, left);
        for (const fs_host_span *held = host->host_spans; held && !is_for_owner;
             held = held->next_on_host)
            is_for_owner = (held->span->scope || (it->pool->device_count && run->owner)) &&
                           fs_span_binds(held->span, run->owner);
    }
    if (missing <= 0 || is_for_owner)
        return missing <= 0;
    it->misfit.room_version = it->pool->room_version;
    it->misfit.count = count - missing + 1;
    it->misfit.end = run->end;
    it->misfit.is_preemptible = run->is_preemptible;
    it->misfit.yields = run->yields;
    return false;
}

fs_host_scan fs_scan_begin(fs_pool *pool, const fs_request_state *request, bool needs_room)
{
    return (fs_host_scan){pool, fs_hosts_allowed(pool, request),
                          needs_room ? fs_candidates_of(pool, request->size) : NULL, 0};
}

fs_host *fs_scan_next(fs_host_scan *scan)
{
    if (scan->candidates)
        return next_with_room(scan->candidates, &scan->next);
    while (scan->next < scan->set->count) {
        fs_host *host = &scan->pool->cloud->hosts[scan->set->hosts[scan->next++]];
        if (host->pool == scan->pool)
            return host;
    }
    return NULL;
}
