/* Dates and lengths of time, as people write them. */
#ifndef FS_BASE_DATES_H
#define FS_BASE_DATES_H

#include <stdbool.h>

typedef struct {
    double local; /* seconds since 1970 on the clock that it was read from */
    int offset;   /* of that clock, in seconds east of UTC */
    bool has_time, has_zone;
} fs_date;

/* Reads the whole of a text such as "2027-01-31", "2027-01-31 09:00" or
 * "2027-01-31T09:00:00.5+01:00". The day may also be "31.01.2027" or "31 Jan 2027". */
bool fs_date_parse(const char *text, fs_date *out);

/* Slurm's "[days-]hours:minutes:seconds". Spreadsheets write "12:30" for hours and minutes, and
 * Slurm for minutes and seconds, so that is read only if `is_from_slurm`. */
bool fs_clock_time_parse(const char *text, bool is_from_slurm, double *out);

/* Writes a Unix time in UTC, to the minute, such as "2027-01-31T09:00Z". */
#define FS_DATE_SIZE 64
const char *fs_date_format(double time, char text[FS_DATE_SIZE]);

#endif
