#include "base/ratio.h"

#include "base/sorted.h"

#include <stdint.h>

/* Far more than the rounding error of two conversions and a division. */
#define CLOSE (1 + 1e-12)

/* Most values fit in 64 bits, which the processor converts without a call. */
static double to_double(fs_wide value)
{
    return value == (int64_t)value ? (double)(int64_t)value : (double)value;
}

fs_ratio fs_ratio_of(fs_wide over, fs_wide under)
{
    return (fs_ratio){over, under, to_double(over) / to_double(under)};
}

/* Compares a/b with c/d by their continued fractions; a cross product could overflow. */
static int compare_exactly(fs_wide a, fs_wide b, fs_wide c, fs_wide d)
{
    while (b != d) {
        if (a / b != c / d)
            return FS_ORDER(a / b, c / d);
        fs_wide left = a % b;
        fs_wide right = c % d;
        if (!left || !right)
            return FS_ORDER(left, right);
        /* left/b < right/d exactly when d/right < b/left */
        a = d;
        c = b;
        b = right;
        d = left;
    }
    return FS_ORDER(a, c);
}

int fs_ratio_compare(const fs_ratio *a, const fs_ratio *b)
{
    if (a->over < 0 || b->over < 0)
        return FS_ORDER(a->value, b->value);
    if (a->value > b->value * CLOSE)
        return 1;
    if (b->value > a->value * CLOSE)
        return -1;
    return compare_exactly(a->over, a->under, b->over, b->under);
}
