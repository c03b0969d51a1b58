/* When the windows of a booking are. Times are Unix seconds. */
#ifndef FS_POLICY_SCHEDULE_H
#define FS_POLICY_SCHEDULE_H

#include "policy/units.h"

#define FS_DAY 86400L

typedef struct {
    int64_t from;
    int64_t offset; /* seconds east of UTC */
} fs_zone_offset;

typedef struct {
    const char *name;
    size_t count;
    fs_zone_offset *offsets; /* by time; the first also holds before its time */
} fs_zone;

typedef struct {
    size_t count;
    fs_zone *items; /* sorted */
} fs_zones;

#define FS_REPEATS "never, daily, weekdays, weekly"
typedef enum { FS_ONCE, FS_EACH_DAY, FS_EACH_WEEKDAY, FS_EACH_WEEK } fs_repeat;

typedef struct {
    int64_t first, length;
    int64_t local; /* `first` on the zone's clock */
    int64_t last;  /* no window starts later; or FS_UNLIMITED */
    fs_repeat repeat;
    bool has_capital_m;  /* in its length; see policy/minutes.h */
    const fs_zone *zone; /* NULL: UTC */
    size_t skip_count;
    int64_t *skips; /* the days on that clock that have no window, ascending */
} fs_schedule;

/* Reads {"Europe/Zurich": [[time, offset], ...]}. */
bool fs_zones_read(const fs_node *node, fs_zones *out);

/* The Unix time at which the clocks of a zone show `local`. NULL is UTC. */
int64_t fs_zone_to_utc(const fs_zone *zone, int64_t local);

/* Reads the keys from, for, repeat, until, skip and time_zone of a booking. */
bool fs_schedule_read(const fs_node *node, const fs_zones *zones, fs_schedule *out);

/* Reads the keys from, until and time_zone. A day without an hour counts whole. */
bool fs_period_read(const fs_node *node, const fs_zones *zones, int64_t *from, int64_t *until);

/* The start of the first window that ends after `time`, or infinity. */
double fs_schedule_next(const fs_schedule *schedule, double time);

/* The same as if no window were skipped. */
double fs_schedule_next_regular(const fs_schedule *schedule, double time);

/* When a window's room is opened to others, unless it is used again by then. */
double fs_window_release(double opens, double last_used, int64_t release_after);

#endif
