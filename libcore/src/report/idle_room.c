/* Room that waits for a window takes only servers that end in time. So it stands idle for as long
 * before each window as the shortest term that servers get. */
#include "report/idle_room.h"

#include "base/sorted.h"
#include "policy/time_limits.h"

#include <string.h>

static const fs_pool_policy *pool_of(const fs_cloud *cloud, const fs_booking_state *booking)
{
    if (booking->pool)
        return booking->pool->policy;
    if (!booking->facts->group && booking->hosts->count)
        return cloud->hosts[booking->hosts->hosts[0]].pool->policy;
    return booking->facts->written_in;
}

/* From the end of one window to the start of the next, at the longest. */
static int64_t gap_of(const fs_schedule *schedule)
{
    static const int64_t days[] = {[FS_EACH_DAY] = 1, [FS_EACH_WEEKDAY] = 3, [FS_EACH_WEEK] = 7};
    return schedule->repeat ? days[schedule->repeat] * FS_DAY - schedule->length : FS_UNLIMITED;
}

json_t *fs_idle_room_warning(const fs_cloud *cloud, const fs_booking_state *booking,
                             const char **code)
{
    const fs_schedule *schedule = &booking->facts->schedule;
    const fs_pool_policy *pool = pool_of(cloud, booking);
    if (!pool || (!booking->facts->group && !schedule->repeat))
        return json_null();
    char term[FS_DURATION_SIZE];
    const char *kind = booking->facts->group ? "booking" : "drain";
    const fs_time_limit *limit = &pool->time_limit;
    for (size_t i = 0; i < pool->term_count; i++)
        if (!strcmp(pool->settings[i].name, "*") && pool->settings[i].time_limit.is_given)
            limit = &pool->settings[i].time_limit;
    int64_t shortest = fs_shortest_term(limit);
    const char *which = limit->least ? "shortest" : "default";
    const char *verb = limit->least ? "lower" : "set";
    *code = "booking_idles_room";
    if (shortest == FS_UNLIMITED)
        return json_sprintf(
            "%s %s keeps its room idle until each window, because servers in %s have no "
            "end; give the pool a time_limit with a min",
            kind, booking->id, pool->name);
    fs_duration_format(shortest, term);
    if (shortest > gap_of(schedule)) {
        *code = "booking_leaves_no_gap";
        return json_sprintf(
            "%s %s leaves no gap for the %s term of %s in %s, so its room stays idle "
            "between windows; %s time_limit.min",
            kind, booking->id, which, term, pool->name, verb);
    }
    if (shortest <= FS_MAX(schedule->length, limit->least ? FS_DAY : 0))
        return json_null();
    return json_sprintf(
        "%s %s keeps room idle for up to %s before each window, which is the %s term "
        "in %s; %s time_limit.min",
        kind, booking->id, term, which, pool->name, verb);
}

json_t *fs_idle_room_warnings(const fs_cloud *cloud, const fs_booking_state *booking)
{
    const char *code = NULL;
    json_t *text = fs_idle_room_warning(cloud, booking, &code);
    return json_is_null(text) ? json_array() : json_pack("[o]", text);
}
