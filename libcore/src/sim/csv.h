/* Splits CSV text in place. */
#ifndef FS_SIM_CSV_H
#define FS_SIM_CSV_H

#include <stdbool.h>
#include <stddef.h>

#define FS_MAX_COLUMNS 512

typedef struct {
    char *next; /* terminated */
    char separator;
    size_t line; /* of `next` */

    size_t count; /* of fields, without the empty ones at the end; it may be above the limit */
    char *fields[FS_MAX_COLUMNS];
} fs_csv;

/* Reads a record, without quotes and outer blanks. Fails if a quote is never closed. */
bool fs_csv_next(fs_csv *csv);

/* The length of the line break at `text`: 0, 1 or 2. */
size_t fs_line_break(const char *text);

#endif
