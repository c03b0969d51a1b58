#include "planner/spans.h"

#include <string.h>

#define FIRST_ROOM 12 /* spans; most hosts run no more servers than that */

fs_planner *fs_planner_create(fs_planner_space *space)
{
    fs_planner *planner = FS_NEW(space->arena, fs_planner, 1);
    if (planner)
        planner->space = space;
    return planner;
}

/* The array or a larger copy, with room for one more item. NULL for lack of memory. */
static void *with_room(fs_arena *arena, void *items, size_t count, size_t *room, size_t size)
{
    if (count < *room)
        return items;
    size_t larger = count ? 2 * count : FIRST_ROOM;
    void *copy = fs_arena_alloc(arena, larger, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    if (copy)
        *room = larger;
    return copy;
}

void fs_planner_add(fs_planner *planner, const fs_planner_span *span)
{
    fs_outlined_span *spans =
        planner ? with_room(planner->space->arena, planner->spans, planner->span_count,
                            &planner->span_room, sizeof *spans)
                : NULL;
    if (!spans)
        return;
    spans[planner->span_count++] = (fs_outlined_span){fs_outline_of(&span->times), *span};
    planner->spans = spans;
}

void fs_planner_remove(fs_planner *planner, const void *owner)
{
    for (size_t i = planner ? planner->span_count : 0; i-- > 0;)
        if (planner->spans[i].span.owner == owner) {
            planner->spans[i] = planner->spans[--planner->span_count];
            return;
        }
}

void fs_planner_clear(fs_planner *planner)
{
    if (planner)
        planner->span_count = 0;
}

static size_t count_ended(const fs_planner *planner, double time)
{
    size_t low = 0;
    for (size_t high = planner->running_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (planner->running[middle].end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void fs_planner_add_running(fs_planner *planner, const void *owner, const fs_amounts *amounts,
                            double end)
{
    fs_running_span *running =
        planner ? with_room(planner->space->arena, planner->running, planner->running_count,
                            &planner->running_room, sizeof *running)
                : NULL;
    if (!running)
        return;
    planner->running = running;
    size_t slot = count_ended(planner, end);
    memmove(running + slot + 1, running + slot,
            (planner->running_count++ - slot) * sizeof *running);
    running[slot] = (fs_running_span){end, amounts, owner};
}

void fs_planner_remove_running(fs_planner *planner, const void *owner, double end)
{
    for (size_t slot = planner ? count_ended(planner, end) : 0; slot-- > 0;)
        if (planner->running[slot].owner == owner) {
            fs_running_span *span = &planner->running[slot];
            memmove(span, span + 1, (--planner->running_count - slot) * sizeof *span);
            return;
        }
}
