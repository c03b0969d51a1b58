#include "round/lines.h"

#include "base/prefetch.h"
#include "base/sorted.h"
#include "cloud/savings.h"
#include "cloud/server_groups.h"
#include "round/request_key.h"

#define FIRST_BUCKETS 16
#define GOLDEN UINT64_C(0x9E3779B97F4A7C15)

bool fs_lines_init(fs_lines *lines, fs_cloud *cloud)
{
    size_t buckets = 16;
    while (buckets < cloud->snapshot->request_count)
        buckets *= 2;
    *lines = (fs_lines){
        .cloud = cloud,
        .users = FS_NEW(cloud->arena, fs_user_lines *, cloud->owners.group_users.count),
        .kinds = FS_NEW(cloud->arena, fs_kind *, 2 * cloud->snapshot->request_count),
        .all_users = FS_NEW(cloud->arena, fs_user_lines, cloud->owners.group_users.count),
        .tops = FS_NEW(cloud->arena, fs_kind_counts *, cloud->owners.group_count),
        .mask = buckets - 1,
        .kind_buckets = FS_NEW(cloud->arena, fs_kind *, buckets),
    };
    return !cloud->arena->failed;
}

static bool open_user(fs_lines *lines, fs_user_lines *user, const fs_group_user *owner)
{
    const fs_cloud *cloud = lines->cloud;
    const fs_group *top = fs_owners_group(&cloud->owners, owner->group);
    size_t group = owner->group;
    for (; top->parent; top = top->parent)
        group = (size_t)(top->parent - cloud->policy->groups);
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++)
        for (const fs_group_usage *at = pool->usages[owner->group];
             at && pool->policy->has_guarantees; at = at->parent) {
            user->has_guarantee |= at->settings->guarantee.count > 0;
            user->may_lend |= at->settings->lend;
        }
    if (!lines->tops[group])
        lines->tops[group] = FS_NEW(cloud->arena, fs_kind_counts, 1);
    user->owner = owner;
    user->top = lines->tops[group];
    return user->top != NULL;
}

static size_t bucket_of(const fs_lines *lines, uint64_t a, uint64_t b, uint64_t c)
{
    return (size_t)((((a * GOLDEN + b) * GOLDEN + c) * GOLDEN) >> 32) & lines->mask;
}

static int64_t least_term_of(const fs_request *facts)
{
    if (facts->keeps_term || facts->max_time_limit || facts->cuts_time_limit)
        return 0;
    if (facts->min_time_limit && !facts->time_limit)
        return 0;
    int64_t least = facts->min_time_limit ? FS_MIN(facts->min_time_limit, facts->time_limit)
                                          : facts->time_limit;
    return least ? INT64_C(1) << (63 - __builtin_clzll((uint64_t)least)) : -1;
}

static fs_kind *kind_of(fs_lines *lines, const fs_user_lines *user, const fs_request_state *request)
{
    if (!request->size || request->is_exempt)
        return NULL;
    fs_kind wanted = {request->size,
                      request->facts->count,
                      least_term_of(request->facts),
                      request->facts->spec.preemptible,
                      .has_guarantee = user->has_guarantee,
                      .is_strict = fs_server_group_is_strict(request->server_group)};
    fs_kind **bucket = &lines->kind_buckets[bucket_of(
        lines, wanted.size->number, (uint64_t)wanted.count, (uint64_t)wanted.least_term)];
    for (fs_kind *it = *bucket; it; it = it->next)
        if (it->size == wanted.size && it->count == wanted.count &&
            it->least_term == wanted.least_term && it->is_strict == wanted.is_strict &&
            it->is_preemptible == wanted.is_preemptible &&
            it->has_guarantee == wanted.has_guarantee)
            return it;
    fs_kind *kind = FS_NEW(lines->cloud->arena, fs_kind, 1);
    wanted.fits_in = FS_NEW(lines->cloud->arena, size_t, lines->cloud->policy->pool_count);
    if (!kind || !wanted.fits_in)
        return NULL;
    wanted.bit = 2 + (unsigned)(lines->kinds_made++ % (FS_KIND_BITS - 2));
    wanted.next = *bucket;
    *kind = wanted;
    return *bucket = kind;
}

static fs_line **line_bucket(const fs_user_lines *user, uint64_t hash)
{
    return &user->buckets[(hash >> 32) & (user->bucket_count - 1)];
}

/* Each user has a table of its own, which stays in the processor's cache while it is filled. */
static bool add_buckets(fs_arena *arena, fs_user_lines *user)
{
    fs_line **old = user->buckets;
    size_t old_count = user->bucket_count;
    size_t count = FS_MAX(2 * old_count, FIRST_BUCKETS);
    fs_line **buckets = FS_NEW(arena, fs_line *, count);
    if (!buckets)
        return false;
    user->buckets = buckets;
    user->bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        while (old[i]) {
            fs_line *line = old[i];
            fs_line **bucket = line_bucket(user, line->hash);
            old[i] = line->next_in_bucket;
            line->next_in_bucket = *bucket;
            *bucket = line;
        }
    return true;
}

static fs_line *line_of(fs_lines *lines, const fs_request_state *request)
{
    fs_user_lines *user = &lines->all_users[request->owner->index];
    fs_line **bucket = NULL;
    uint64_t hash = 0;
    if (fs_request_has_key(request)) {
        if (user->keyed_lines >= 2 * user->bucket_count && !add_buckets(lines->cloud->arena, user))
            return NULL;
        hash = fs_request_key_hash(request);
        bucket = line_bucket(user, hash);
        for (fs_line *line = *bucket; line; line = line->next_in_bucket)
            if (line->hash == hash && fs_request_keys_equal(line->sample, request))
                return line;
        user->keyed_lines++;
    }
    size_t pools = lines->cloud->policy->pool_count;
    size_t passes = lines->has_passes ? pools * sizeof(uint32_t) : 0;
    fs_line *line = fs_arena_alloc(lines->cloud->arena, 1, sizeof *line + passes + pools);
    if (!line || (!user->top && !open_user(lines, user, request->owner)))
        return NULL;
    *line = (fs_line){request,
                      .user = user,
                      .kind = kind_of(lines, user, request),
                      .next_in_bucket = bucket ? *bucket : NULL,
                      .hash = hash,
                      .hopes = (uint8_t *)(line + 1) + passes,
                      .passes = passes ? (uint32_t *)(line + 1) : NULL};
    if (bucket)
        *bucket = line;
    return lines->cloud->arena->failed ? NULL : line;
}

static void count_bit(fs_kind_counts *top, unsigned bit, bool is_added)
{
    top->lines[bit] = is_added ? top->lines[bit] + 1 : top->lines[bit] - 1;
    top->kinds &= ~((fs_kind_set)1 << bit);
    top->kinds |= (fs_kind_set)(top->lines[bit] > 0) << bit;
}

/* A lender stops lending when its request is passed over, so that must be tried even if it cannot
 * start. */
static void list_line(fs_lines *lines, fs_line *line)
{
    fs_user_lines *user = line->user;
    fs_kind *kind = line->kind;
    unsigned bit = kind ? kind->bit : FS_ANY_KIND;
    if (!user->lines)
        lines->users[user->slot = lines->user_count++] = user;
    else
        user->lines->previous = line;
    line->next = user->lines;
    line->previous = NULL;
    user->lines = line;
    if (kind && !kind->lines++)
        lines->kinds[kind->slot = lines->kind_count++] = kind;
    lines->kindless += !kind;
    lines->lending += user->may_lend;
    count_bit(user->top, bit, true);
    if (user->may_lend)
        count_bit(user->top, FS_LENDING, true);
}

static void unlist_line(fs_lines *lines, const fs_line *line)
{
    fs_user_lines *user = line->user;
    fs_kind *kind = line->kind;
    unsigned bit = kind ? kind->bit : FS_ANY_KIND;
    *(line->previous ? &line->previous->next : &user->lines) = line->next;
    if (line->next)
        line->next->previous = line->previous;
    if (!user->lines) {
        lines->users[user->slot] = lines->users[--lines->user_count];
        lines->users[user->slot]->slot = user->slot;
    }
    if (kind && !--kind->lines) {
        lines->kinds[kind->slot] = lines->kinds[--lines->kind_count];
        lines->kinds[kind->slot]->slot = kind->slot;
    }
    lines->kindless -= !kind;
    lines->lending -= user->may_lend;
    count_bit(user->top, bit, false);
    if (user->may_lend)
        count_bit(user->top, FS_LENDING, false);
}

bool fs_lines_add(fs_lines *lines, fs_request_state *request)
{
    if (!request->line)
        request->line = line_of(lines, request);
    fs_line *line = request->line;
    if (!line)
        return false;
    fs_user_lines *user = line->user;
    if (!line->count++)
        list_line(lines, line);
    request->older = user->last;
    request->ahead = line->last;
    request->younger = request->behind = NULL;
    for (; request->older && fs_compare_waits(request, request->older) < 0;
         request->older = request->older->older) {
        request->younger = request->older;
        if (request->older == request->ahead) {
            request->behind = request->ahead;
            request->ahead = request->ahead->ahead;
        }
    }
    *(request->older ? &request->older->younger : &user->first) = request;
    *(request->younger ? &request->younger->older : &user->last) = request;
    *(request->ahead ? &request->ahead->behind : &line->first) = request;
    *(request->behind ? &request->behind->ahead : &line->last) = request;
    request->is_queued = true;
    lines->request_count++;
    return true;
}

void fs_lines_prefetch(const fs_user_lines *user)
{
    for (const fs_line *line = user->lines; line; line = line->next)
        fs_prefetch(line->first, sizeof *line->first);
    for (const fs_line *line = user->lines; line; line = line->next)
        fs_prefetch(line->first->facts, sizeof(fs_request));
}

void fs_lines_remove(fs_lines *lines, fs_request_state *request)
{
    fs_line *line = request->line;
    fs_user_lines *user = line->user;
    *(request->older ? &request->older->younger : &user->first) = request->younger;
    *(request->younger ? &request->younger->older : &user->last) = request->older;
    *(request->ahead ? &request->ahead->behind : &line->first) = request->behind;
    *(request->behind ? &request->behind->ahead : &line->last) = request->ahead;
    if (!--line->count)
        unlist_line(lines, line);
    request->is_queued = false;
    lines->request_count--;
}
