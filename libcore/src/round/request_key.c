/* A test checks that this file names every member of fs_request and fs_server_spec.
 *
 * These are in the key through the request's state: `project` and `user` as its owner, `resources`
 * and `hosts` as its size. These change no decision on a request: `id`, `waited` and `is_row`. And
 * `ends_in` is only set with `keeps_term`. */
#include "round/request_key.h"

#include <string.h>

#define WORDS 19
#define GOLDEN                                                                                     \
    UINT64_C(0x9E3779B97F4A7C15) /* 2^64 over the golden ratio, which mixes bits well              \
                                  */

typedef struct {
    uint64_t words[WORDS];
} key;

bool fs_request_has_key(const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    return request->size && !facts->kept.count && !facts->is_probe && !facts->keeps_term;
}

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* All but the names. */
static key key_of(const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    return (key){{
        (uintptr_t)request->owner,
        (uintptr_t)request->size,
        (uintptr_t)facts->spec.server_group,
        (uint64_t)facts->count,
        (uint64_t)facts->spec.price_factor,
        (uint64_t)facts->spec.paid,
        (uint64_t)facts->max_wait,
        (uint64_t)facts->time_limit,
        (uint64_t)facts->max_time_limit,
        bits_of(facts->not_before),
        facts->last_term,
        facts->user_deletes,
        (uint64_t)facts->min_time_limit,
        facts->spec.preemptible,
        facts->may_preempt,
        facts->may_reserve,
        facts->promoted,
        facts->cuts_time_limit,
        facts->cannot_be_shelved,
    }};
}

uint64_t fs_request_key_hash(const fs_request_state *request)
{
    key own = key_of(request);
    uint64_t hash = 0;
    for (size_t i = 0; i < WORDS; i++)
        hash = (hash ^ hash >> 32 ^ own.words[i]) * GOLDEN;
    return hash;
}

static bool have_same_names(const fs_request *a, const fs_request *b)
{
    bool same = a->paused.count == b->paused.count &&
                (a->pool && b->pool ? !strcmp(a->pool, b->pool) : a->pool == b->pool);
    for (size_t i = 0; same && i < a->paused.count; i++)
        same = !strcmp(a->paused.items[i], b->paused.items[i]);
    return same;
}

bool fs_request_keys_equal(const fs_request_state *a, const fs_request_state *b)
{
    key first = key_of(a);
    key second = key_of(b);
    return !memcmp(&first, &second, sizeof first) && have_same_names(a->facts, b->facts);
}
