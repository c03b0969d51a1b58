/* A window repeats at the same hour on its zone's clock, and always lasts as long. An hour that
 * daylight saving skips is read with the offset from before the change, so 02:30 is 03:30. Of an
 * hour that comes twice, the first counts. */
#include "policy/schedule.h"

#include "base/dates.h"
#include "base/sorted.h"
#include "policy/minutes.h"

#include <math.h>
#include <stdlib.h>

#define MAX_SKIPS 366

static bool read_zone(const fs_node *node, fs_zone *zone)
{
    *zone = (fs_zone){node->key, json_array_size(node->json), NULL};
    zone->offsets = FS_NEW(node->arena, fs_zone_offset, zone->count);
    if (!zone->offsets || !fs_node_list(node))
        return false;
    for (size_t i = 0; i < zone->count; i++) {
        const fs_node *pair = FS_AT(node, i);
        fs_zone_offset *it = &zone->offsets[i];
        double earliest = i ? (double)it[-1].from + 1 : 0;
        if (!fs_node_required(FS_AT(pair, 1)) ||
            !fs_node_whole(FS_AT(pair, 0), earliest, FS_MAX_TIME, &it->from) ||
            !fs_node_whole(FS_AT(pair, 1), -FS_DAY, FS_DAY, &it->offset))
            return false;
    }
    return zone->count || fs_node_fail(node, "must list at least one offset");
}

bool fs_zones_read(const fs_node *node, fs_zones *out)
{
    *out = (fs_zones){0, FS_NEW(node->arena, fs_zone, json_object_size(node->json))};
    if (!out->items || !fs_node_map(node))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (node->json, name, value)
        if (!read_zone(FS_KEY(node, name), &out->items[out->count++]))
            return false;
    FS_SORT(out->items, out->count);
    return true;
}

static int64_t offset_at(const fs_zone *zone, int64_t time)
{
    if (!zone)
        return 0;
    size_t low = 0;
    for (size_t high = zone->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(zone->offsets[middle].from <= time ? &low : &high) = middle;
    }
    return zone->offsets[low].offset;
}

int64_t fs_zone_to_utc(const fs_zone *zone, int64_t local)
{
    int64_t before = offset_at(zone, local - FS_DAY);
    int64_t after = offset_at(zone, local + FS_DAY);
    bool is_after =
        offset_at(zone, local - before) != before && offset_at(zone, local - after) == after;
    return local - (is_after ? after : before);
}

/* A day without an hour begins `into_day` seconds after its midnight. */
static bool read_time(const fs_node *node, const fs_zone *zone, int64_t into_day, int64_t *time,
                      int64_t *local)
{
    fs_date date = {.has_zone = true, .has_time = true};
    bool ok = json_is_string(node->json) ? fs_date_parse(json_string_value(node->json), &date)
                                         : json_is_number(node->json);
    if (json_is_number(node->json))
        date.local = json_number_value(node->json);
    if (!ok || date.local < 0 || date.local > FS_MAX_TIME)
        return fs_node_fail(node, "must be a date and time such as \"2027-03-09T09:00\"");
    *local = (int64_t)date.local + (date.has_time ? 0 : into_day);
    *time = date.has_zone ? *local - date.offset : fs_zone_to_utc(zone, *local);
    if (date.has_zone)
        *local = *time + offset_at(zone, *time);
    return true;
}

/* `until` ends the repeats, or else it may stand in for `for`. */
static bool read_end(const fs_node *node, fs_schedule *out)
{
    const fs_node *until = FS_KEY(node, "until");
    const fs_node *length = FS_KEY(node, "for");
    int64_t end = FS_UNLIMITED;
    int64_t local = 0;
    out->has_capital_m = fs_node_has_capital_m(length);
    if (!fs_node_stored_duration(length, 1, &out->length) ||
        (until->json && !read_time(until, out->zone, FS_DAY, &end, &local)))
        return false;
    if (end <= out->first)
        return fs_node_fail(until, "must be after from");
    out->last = out->repeat ? end - (until->json != NULL) : out->first;
    if (!out->repeat && until->json) {
        out->length = end - out->first;
        return !length->json || fs_node_fail(until, "needs repeat, or else leave out for");
    }
    int64_t period = out->repeat == FS_EACH_WEEK ? 7 * FS_DAY : FS_DAY;
    return fs_node_required(length) &&
           (!out->repeat || out->length <= period ||
            fs_node_fail(length, "is longer than the time from one window to the next"));
}

static bool read_zone_name(const fs_node *node, const fs_zones *zones, const fs_zone **out)
{
    const char *name = NULL;
    if (!fs_node_name(node, &name))
        return false;
    *out = name && zones->count ? FS_FIND(zones->items, zones->count, name) : NULL;
    return !name || *out || fs_same_word(name, "UTC") ||
           fs_node_fail(node, "\"%s\" is not a known zone, such as \"Europe/Zurich\"", name);
}

/* A time that is written with an offset, and has no zone, keeps that offset all year. */
static bool follow_offset(const fs_node *from, fs_schedule *out)
{
    fs_date date = {0};
    if (!json_is_string(from->json) || !fs_date_parse(json_string_value(from->json), &date) ||
        !date.offset)
        return true;
    fs_zone *zone = FS_NEW(from->arena, fs_zone, 1);
    fs_zone_offset *offset = FS_NEW(from->arena, fs_zone_offset, 1);
    if (!zone || !offset)
        return false;
    offset->offset = date.offset;
    *zone = (fs_zone){"", 1, offset};
    out->zone = zone;
    return true;
}

static bool read_skips(const fs_node *list, fs_schedule *out)
{
    size_t count = json_array_size(list->json);
    if (!fs_node_list(list) || !count)
        return !list->json || json_is_array(list->json);
    if (!out->repeat || count > MAX_SKIPS)
        return out->repeat ? fs_node_fail(list, "more than the limit of %d days", MAX_SKIPS)
                           : fs_node_fail(list, "is only for a booking that repeats");
    out->skips = FS_NEW(list->arena, int64_t, count);
    for (; out->skips && out->skip_count < count; out->skip_count++) {
        int64_t time = 0;
        int64_t local = 0;
        if (!read_time(FS_AT(list, out->skip_count), out->zone, 0, &time, &local))
            return false;
        out->skips[out->skip_count] = local / FS_DAY;
    }
    if (out->skips)
        qsort(out->skips, count, sizeof *out->skips, fs_compare_numbers);
    return out->skips != NULL;
}

bool fs_schedule_read(const fs_node *node, const fs_zones *zones, fs_schedule *out)
{
    const fs_node *from = FS_KEY(node, "from");
    int repeat = FS_ONCE;
    if (!fs_node_choice(FS_KEY(node, "repeat"), FS_REPEATS, &repeat))
        return false;
    *out = (fs_schedule){.repeat = (fs_repeat)repeat};
    return read_zone_name(FS_KEY(node, "time_zone"), zones, &out->zone) && fs_node_required(from) &&
           (FS_KEY(node, "time_zone")->json || follow_offset(from, out)) &&
           read_skips(FS_KEY(node, "skip"), out) &&
           read_time(from, out->zone, 0, &out->first, &out->local) && read_end(node, out);
}

bool fs_period_read(const fs_node *node, const fs_zones *zones, int64_t *from, int64_t *until)
{
    const fs_node *first = FS_KEY(node, "from");
    const fs_node *last = FS_KEY(node, "until");
    const fs_zone *zone = NULL;
    int64_t local = 0;
    return read_zone_name(FS_KEY(node, "time_zone"), zones, &zone) &&
           (!first->json || read_time(first, zone, 0, from, &local)) && fs_node_required(last) &&
           read_time(last, zone, FS_DAY, until, &local) &&
           (*until > *from || fs_node_fail(last, "must be after from"));
}

static bool has_window(const fs_schedule *schedule, int64_t days_on)
{
    if (schedule->repeat == FS_EACH_WEEKDAY) /* day 0 was a Thursday */
        return ((schedule->local + 7 * FS_DAY) / FS_DAY + days_on + 3) % 7 < 5;
    return schedule->repeat != FS_EACH_WEEK || days_on % 7 == 0;
}

double fs_schedule_next_regular(const fs_schedule *schedule, double time)
{
    double past = time - (double)(schedule->first + schedule->length);
    if (!schedule->repeat || time > FS_MAX_TIME)
        return past < 0 ? (double)schedule->first : INFINITY;
    for (int64_t day = (int64_t)fmax(past / FS_DAY - 2, 0);; day++) {
        if (!has_window(schedule, day))
            continue;
        int64_t start =
            day ? fs_zone_to_utc(schedule->zone, schedule->local + day * FS_DAY) : schedule->first;
        if (start > schedule->last)
            return INFINITY;
        if ((double)(start + schedule->length) > time)
            return (double)start;
    }
}

double fs_schedule_next(const fs_schedule *schedule, double time)
{
    double start = fs_schedule_next_regular(schedule, time);
    while (schedule->skip_count && !isinf(start)) {
        int64_t day = ((int64_t)start + offset_at(schedule->zone, (int64_t)start)) / FS_DAY;
        if (!bsearch(&day, schedule->skips, schedule->skip_count, sizeof day, fs_compare_numbers))
            break;
        start = fs_schedule_next_regular(schedule, start + (double)schedule->length);
    }
    return start;
}

double fs_window_release(double opens, double last_used, int64_t release_after)
{
    return fmax(opens, last_used) + (double)release_after;
}
