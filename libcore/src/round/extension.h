/* How long a running server may be extended. */
#ifndef FS_ROUND_EXTENSION_H
#define FS_ROUND_EXTENSION_H

#include "round/state.h"

typedef enum {
    FS_BY_MAXIMUM,
    FS_BY_RESERVATION,
    FS_BY_BOOKING,
    FS_BY_BUDGET,
    FS_BY_SHARE
} fs_bound_by;

typedef struct {
    double end; /* in seconds from now; it may be infinite, or before the server's present end */
    fs_bound_by by;
    const fs_credit_balance *balance; /* whose budget */
} fs_latest_end;

/* After a round. `most` is the server's maximum time limit. */
fs_latest_end fs_extension_latest(const fs_round *round, const fs_run *run, double most);

#endif
