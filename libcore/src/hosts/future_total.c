/* The pool's ends are a heap. A second heap, of the slots whose parents have been taken, reads the
 * first in order without changing it. */
#include "hosts/future_total.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"

static void look_at(fs_future_total *total, size_t slot)
{
    const fs_heap *ends = &total->pool->ends;
    if (slot < ends->count)
        fs_heap_push(&total->ahead,
                     (fs_heap_entry){ends->entries[slot].key, slot, ends->entries[slot].item, NULL},
                     &total->scratch);
}

bool fs_future_total_open(fs_future_total *total, const fs_pool *pool)
{
    const fs_cloud *cloud = pool->cloud;
    *total = (fs_future_total){pool, .scratch = fs_scratch_open(cloud->arena)};
    total->used = FS_NEW(&total->scratch, int64_t, cloud->classes);
    total->uncommitted = FS_NEW(&total->scratch, int64_t, cloud->classes);
    if (pool->policy->has_guarantees)
        total->released = FS_NEW(&total->scratch, int64_t *, cloud->owners.group_count);
    look_at(total, 0);
    for (size_t c = 0; !total->scratch.failed && c < cloud->classes; c++) {
        total->used[c] = pool->used[c];
        total->uncommitted[c] = pool->capacity[c] - pool->committed[FS_UNLENT][c];
    }
    return !total->scratch.failed;
}

void fs_future_total_close(fs_future_total *total)
{
    fs_scratch_close(&total->scratch, total->pool->cloud->arena);
}

double fs_future_total_next_end(const fs_future_total *total)
{
    return fs_heap_first(&total->ahead);
}

void fs_future_total_end_next(fs_future_total *total)
{
    fs_heap_entry next = fs_heap_take(&total->ahead, 0);
    look_at(total, 2 * next.tie + 1);
    look_at(total, 2 * next.tie + 2);
    fs_future_total_take_out(total, next.item, 1);
    total->pool->cloud->effort++;
}

static int64_t released_in(const fs_future_total *total, const fs_group_usage *usage, size_t class)
{
    const int64_t *released = total->released ? total->released[usage->index] : NULL;
    return released ? released[class] : 0;
}

/* What `more` below a group adds to what the group commits. */
static int64_t growth_of(const fs_future_total *total, const fs_group_usage *usage, size_t class,
                         int64_t more)
{
    int64_t released = released_in(total, usage, class);
    return fs_committed_with(usage, FS_UNLENT, class, more - released) -
           fs_committed_with(usage, FS_UNLENT, class, -released);
}

static void release(fs_future_total *total, const fs_group_usage *usage, size_t class, int64_t less)
{
    for (; usage && less && total->released; usage = usage->parent) {
        int64_t **released = &total->released[usage->index];
        int64_t above = -growth_of(total, usage, class, -less);
        if (!*released)
            *released = FS_NEW(&total->scratch, int64_t, total->pool->cloud->classes);
        if (*released)
            (*released)[class] += less;
        less = above;
    }
    total->uncommitted[class] += less;
}

void fs_future_total_take_out(fs_future_total *total, const fs_run *run, int64_t times)
{
    const fs_amounts *resources = &run->spec->resources;
    for (size_t i = 0; !run->is_taken && i < resources->count; i++) {
        const fs_amount *amount = &resources->items[i];
        total->used[amount->class] -= times * amount->value;
        release(total, total->pool->usages[run->owner->group], amount->class,
                times * amount->value);
    }
}

int64_t fs_future_total_growth(const fs_future_total *total, const fs_group_usage *leaf,
                               const fs_group_usage *top, size_t class, int64_t more)
{
    for (const fs_group_usage *usage = leaf; usage != top; usage = usage->parent)
        more = growth_of(total, usage, class, more);
    return more;
}

int64_t fs_future_total_idle(const fs_future_total *total, const fs_group_usage *usage,
                             size_t class)
{
    int64_t released = released_in(total, usage, class);
    int64_t idle = fs_committed_with(usage, FS_UNLENT, class, -released) -
                   (usage->committed_below[FS_UNLENT][class] - released);
    for (const fs_group_usage *child = usage->first_child; child; child = child->next_sibling)
        idle += fs_future_total_idle(total, child, class);
    return idle;
}
