/* Whether a new booking may be made, and when it could be kept. */
#ifndef FS_ROUND_BOOKING_RULES_H
#define FS_ROUND_BOOKING_RULES_H

#include "cloud/spans.h"

#define FS_BOOKINGS_PER_GROUP 100
/* Of a member. Room stands idle before each window, so a window must be worth that. */
#define FS_SHORTEST_WINDOW 900
#define FS_BOOKING_REACH (731 * FS_DAY)

/* When several pools say no, the one to report is large enough, and has the last cause in this
 * order. */
typedef enum {
    FS_BOOKING_ALLOWED,
    FS_BOOKING_NO_ACCESS,
    FS_BOOKING_NOT_FOR_USERS,
    FS_BOOKING_TOO_LARGE, /* for the pool's hosts */
    FS_BOOKING_OVER_LIMIT,
    FS_BOOKING_TOO_MUCH,  /* at once, */
    FS_BOOKING_TOO_LONG,  /* in hours, or */
    FS_BOOKING_TOO_EARLY, /* ahead, for may_book */
    FS_BOOKING_TOO_SHORT,
    FS_BOOKING_OVER_CREDITS,
    FS_BOOKING_TOO_MANY,
    FS_BOOKING_TOO_FAR,
    FS_BOOKING_NO_ROOM,
    FS_BOOKING_SCATTERED, /* its room and that of other windows together pass may_book */
} fs_booking_cause;

typedef struct {
    fs_booking_cause cause;
    const char *pool, *holder; /* whose may_book, limit or credits */
    const char *class;
    double most;
    bool is_too_large; /* for the pool, whatever the cause */
} fs_booking_verdict;

/* The windows that are open or to come. Without an end, they are infinite. */
typedef struct {
    double count, hours, last_start;
} fs_outstanding;
fs_outstanding fs_booking_outstanding(const fs_cloud *cloud, const fs_booking_state *booking);

/* What all of a booking's servers cost together, in millionths. */
int64_t fs_booking_cost(const fs_booking_state *booking);

/* Whether its hosts could not hold it even if they were empty. */
bool fs_booking_is_too_large(const fs_booking_state *booking);

/* Everything but room, in the booking's pool. Its group's record there must be open. */
fs_booking_verdict fs_booking_check(const fs_cloud *cloud, const fs_booking_state *booking);

/* The start of the first window that could be kept, for a booking that holds nothing, or infinity.
 * One that repeats keeps its hours. `facts` are the booking's, which it changes and puts back. */
double fs_booking_earliest(fs_cloud *cloud, fs_booking_state *booking, fs_booking *facts);

#endif
