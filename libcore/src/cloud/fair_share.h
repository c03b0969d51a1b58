/* What each group and user of a pool is due, and how far it has fallen behind.
 *
 * A part is a fraction of the pool's capacity, in the class where that fraction is largest. */
#ifndef FS_CLOUD_FAIR_SHARE_H
#define FS_CLOUD_FAIR_SHARE_H

#include "cloud/cloud.h"

/* Parts that differ by less than this are equal. Rounding errors are far smaller. */
#define FS_SAME_PART 1e-9

/* A pool, a group or a user of a leaf group, in the tree of those that use or ask for room. */
typedef struct fs_share {
    struct fs_share *parent, *first_child, *next_sibling;
    const fs_group_usage *usage; /* of a group, */
    const fs_group_user *owner;  /* or of a user */
    const int64_t *used;
    int64_t *asked;    /* by requests that lack only room */
    int64_t *reserved; /* for them */
    int64_t *idle;     /* in guarantees that it neither lends nor asks for */
    double next_size;  /* the part of its largest request that is first in its user's line */
    bool is_listed;    /* among its parent's children */

    /* From fs_shares_find(). The first three parts are beyond its guarantee. */
    double wanted;       /* what it uses and asks for, within its limit */
    double extra;        /* what it gets of that by its shares */
    double most;         /* what it would get if it asked for more */
    double fair;         /* its fair share, with the guarantee */
    int64_t *guaranteed; /* what it uses and asks for inside its guarantee */
    double usual_size;   /* of the requests that its children compete with */
    size_t askers;       /* children that ask for room */
    double *shape;       /* per class: what it takes for each unit of `extra` */
    double weight;
    bool is_settled;

    /* The deficit was `deficit` at the time `at`, and moves by `due` less `use` each second. */
    double deficit, at, due, use;

    /* From fs_surplus_survey(), about its children that have a surplus. */
    double surplus_on_host; /* what they use of the host being counted */
    double surplus_size;    /* their least `next_size`, on hosts that are mostly theirs */
} fs_share;

/* Finds or makes the record, and lists it with those above it. NULL for lack of memory. The user's
 * or the group's records in the pool must be open. */
fs_share *fs_share_of_user(fs_pool *pool, const fs_group_user *owner);
fs_share *fs_share_of_group(fs_pool *pool, fs_group_usage *usage);

/* The part that `count` such servers are. */
double fs_part_of(const fs_pool *pool, const fs_amounts *resources, int64_t count);

/* The same for an amount of each class. */
double fs_part_in(const fs_pool *pool, const int64_t *amounts);

/* The part that it uses outside booked room. */
double fs_share_use(const fs_pool *pool, const fs_share *share);

/* What its guarantee covers of a class: all, if it is exempt. */
int64_t fs_share_guarantee(const fs_share *share, size_t class);

/* Forgets what has been asked. Then fs_share_ask() for each request, and fs_shares_find(). */
void fs_shares_clear(fs_pool *pool);
void fs_share_ask(fs_share *user, const fs_amounts *resources, int64_t count);

/* Sets the fair shares. Returns how many records it has visited. */
size_t fs_shares_find(fs_pool *pool);

#endif
