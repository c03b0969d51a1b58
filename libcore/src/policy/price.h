/* A pool's prices, kept as the decimals that the operator wrote. */
#ifndef FS_POLICY_PRICE_H
#define FS_POLICY_PRICE_H

#include "base/ratio.h"
#include "policy/units.h"

/* Enough for hundredths of a credit per TiB, as the price of one MiB. */
#define FS_PRICE_DECIMALS 22
#define FS_PRICE_ONE ((fs_wide)100000000000 * 100000000000)

typedef struct {
    int64_t whole;
    fs_wide fraction; /* of FS_PRICE_ONE */
} fs_decimal;

typedef struct {
    const char *name; /* of the resource class */
    size_t class;
    fs_decimal credits;
} fs_unit_price;

typedef struct {
    fs_decimal server;
    size_t unit_count;
    fs_unit_price *units;
} fs_price;

bool fs_price_read(const fs_node *node, fs_classes *classes, fs_price *price);

#endif
