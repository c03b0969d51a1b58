/* Resource classes, durations, and amounts that may be percentages. */
#ifndef FS_UNITS_H
#define FS_UNITS_H

#include "input.h"

#define FS_MAX_CLASSES 256

typedef struct {
    const char *name; /* of the resource class */
    int64_t value;    /* in units, or in millionths of a percent */
    bool percent;
} fs_quantity;

typedef struct {
    size_t count;
    fs_quantity *items; /* sorted */
} fs_quantities;

/* Reads the node's key as a resource class, in capitals. */
bool fs_node_class(const fs_node *node, char name[FS_MAX_NAME + 1]);
bool fs_node_quantities(const fs_node *node, fs_quantities *out);
bool fs_node_duration(const fs_node *node, int64_t *seconds);

/* The quantity in units; a percentage of the capacity is rounded up. */
int64_t fs_quantity_ceil(const fs_quantity *quantity, int64_t capacity);

#endif
