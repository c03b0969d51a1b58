/* Fractions that compare exactly from 0 up, so that a tie is a tie on every machine. */
#ifndef FS_BASE_RATIO_H
#define FS_BASE_RATIO_H

/* Shares, weights, averages and percentages are kept in millionths. */
#define FS_MILLION 1000000L

__extension__ typedef __int128 fs_wide;

typedef struct {
    fs_wide over, under;
    double value; /* settles every comparison that is not close */
} fs_ratio;

fs_ratio fs_ratio_of(fs_wide over, fs_wide under);
int fs_ratio_compare(const fs_ratio *a, const fs_ratio *b);

#endif
