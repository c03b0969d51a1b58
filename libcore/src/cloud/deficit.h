/* Deficits make up for rounding: servers come in whole sizes, and fair shares do not.
 *
 * A deficit is in seconds of the whole pool. It grows while a group or a user gets less than its
 * fair share of the room in use, and is negative after it has got more. */
#ifndef FS_CLOUD_DEFICIT_H
#define FS_CLOUD_DEFICIT_H

#include "cloud/fair_share.h"

double fs_deficit_at(const fs_share *share, double time);

/* When the deficit will have grown to this much, or infinity. */
double fs_deficit_reaches(const fs_share *share, double deficit);

/* Brings the pool's deficits up to now, and sets how they move until the next call. */
void fs_deficits_follow(const fs_pool *pool);

/* The part of the pool by which its deficit moves a group or a user, for a request of this size.
 * The record may be NULL. */
double fs_deficit_bonus(const fs_share *share, double size);

/* When that will have grown to this much, or infinity. */
double fs_bonus_reaches(const fs_share *share, double size, double bonus);

/* Whether it is below its fair share, with a deficit that has outgrown its bonus. */
bool fs_deficit_is_stuck(const fs_share *share, double size);

/* The part that it uses beyond its guarantee, counted with `history`. With a request, that and the
 * room that is reserved for it count too. */
double fs_share_taken(const fs_pool *pool, const fs_share *share, const fs_request *request);

/* Counts room as used by a user and its groups, after the fact. */
void fs_deficit_charge(fs_share *user, double pool_seconds);

/* Takes over the snapshot's deficits. It fails only for lack of memory. */
bool fs_deficits_restore(fs_cloud *cloud);

#endif
