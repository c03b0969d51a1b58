#include "sim/trace_time.h"

#include "base/dates.h"

#include <math.h>

bool fs_trace_date(fs_trace *trace, const char *field, double *out)
{
    fs_date date;
    if (!fs_date_parse(field, &date))
        return false;
    double second = floor(date.local);
    trace->has_local_dates |= !date.has_zone;
    *out = date.has_zone
               ? date.local - date.offset
               : date.local - second + (double)fs_zone_to_utc(trace->zone, (int64_t)second);
    return true;
}
