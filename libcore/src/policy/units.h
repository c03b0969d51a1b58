/* Resource classes, durations, credits, and amounts that may be percentages or sizes. */
#ifndef FS_POLICY_UNITS_H
#define FS_POLICY_UNITS_H

#include "base/amounts.h"
#include "json/reader.h"

#define FS_MAX_CREDITS 1e12
#define FS_MAX_DURATION 1000000000L
#define FS_MAX_TIME 1e11 /* Unix seconds */
#define FS_UNLIMITED INT64_MAX

/* A class is known by its index here. A snapshot's classes begin with those of its policy. */
typedef struct {
    size_t count;
    const char *names[FS_MAX_CLASSES];
} fs_classes;

typedef struct {
    const char *name; /* of the resource class */
    size_t class;
    int64_t value; /* in units, or in millionths of a percent */
    bool percent;
} fs_quantity;

typedef struct {
    size_t count;
    fs_quantity *items; /* sorted */
} fs_quantities;

/* Reads the node's key as a resource class, in any letter case, and adds it if it is new. */
bool fs_node_class(const fs_node *node, fs_classes *classes, size_t *class);

/* The same, for a class that Placement could have. */
bool fs_node_known_class(const fs_node *node, fs_classes *classes, size_t *class);
bool fs_class_is_known(const char *name);

/* The index of the class with this name in capitals, or the number of classes. */
size_t fs_class_find(const fs_classes *classes, const char *name);

/* How many MiB a unit such as "GiB", "GB" or "G" is, or 0. Nova's MB and GB are binary too. */
int64_t fs_unit_mebibytes(const char *unit);

/* How many MiB one unit of the class is, or 0 if it is not measured in bytes. */
int64_t fs_class_mebibytes(const char *name);

/* Any object of a policy may have this key, unless its keys are names. */
#define FS_DESCRIPTION "description"
bool fs_node_described(const fs_node *node);

bool fs_node_quantities(const fs_node *node, fs_classes *classes, fs_quantities *out);
bool fs_node_duration(const fs_node *node, int64_t least, int64_t *seconds);

#define FS_AMBIGUOUS "ambiguous: write m for minutes, or give months in days"

bool fs_node_has_capital_m(const fs_node *node);

/* Reads a percentage such as "2%", or the same as a number below 1. */
bool fs_node_part(const fs_node *node, double *out);

/* Reads a number from `min` to `max` in millionths. */
bool fs_node_millionths(const fs_node *node, double min, double max, int64_t *out);

const fs_quantity *fs_quantities_get(const fs_quantities *quantities, size_t class);

/* The quantity in units, with a percentage of the capacity rounded up or down. */
int64_t fs_quantity_ceil(const fs_quantity *quantity, int64_t capacity);
int64_t fs_quantity_floor(const fs_quantity *quantity, int64_t capacity);

#endif
