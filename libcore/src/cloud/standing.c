#include "cloud/standing.h"

#include "base/caches.h"
#include "cloud/deficit.h"
#include "cloud/sizes.h"
#include "cloud/spans.h"

#include <math.h>

static void keep_larger(fs_ratio *largest, fs_wide over, fs_wide under)
{
    if (over <= 0 || !under)
        return;
    fs_ratio ratio = fs_ratio_of(over, under);
    if (fs_ratio_compare(&ratio, largest) > 0)
        *largest = ratio;
}

/*                          (1 - weight) x use + weight x average + request - guarantee
 * standing = max (classes) -----------------------------------------------------------
 *                                         capacity x shares
 *
 * It is never below 0, and leaves out servers in booked room. The weight, the average and the
 * shares are in millionths. The snapshot's bound on totals keeps both sides below 2^113.
 * The request is `count` times `resources`. `reserved` counts like the request, and may be NULL. */
static fs_ratio standing_with(const fs_pool *pool, const fs_group_usage *usage,
                              const fs_amounts *resources, int64_t count, const int64_t *reserved)
{
    int64_t weight = pool->policy->history_weight;
    fs_ratio largest = fs_ratio_of(0, 1);
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        fs_wide asked = count ? fs_amounts_get(resources, c) * count : 0;
        asked += (reserved ? reserved[c] : 0) - usage->guarantee[c];
        fs_wide present = (fs_wide)(usage->used[c] - usage->booked[c]) * (FS_MILLION - weight) +
                          asked * FS_MILLION;
        keep_larger(&largest, present * FS_MILLION + usage->average[c] * weight,
                    (fs_wide)pool->capacity[c] * usage->shares);
    }
    return largest;
}

fs_ratio fs_standing(const fs_pool *pool, const fs_group_usage *usage, const fs_request *request)
{
    return request ? standing_with(pool, usage, &request->spec.resources, request->count, NULL)
                   : standing_with(pool, usage, NULL, 0, NULL);
}

/* Without a deficit the ratio stays exact. With one it keeps only the digits of a float, so that
 * rounding errors in the deficits break no tie. */
static fs_ratio less_bonus(fs_ratio standing, double bonus)
{
    const double precision = 0x1p40;
    return bonus == 0 ? standing
                      : fs_ratio_of((fs_wide)((float)(standing.value - bonus) * precision),
                                    (fs_wide)precision);
}

static double size_of(const fs_pool *pool, const fs_request_state *request)
{
    return fs_part_of(pool, &request->facts->spec.resources, request->facts->count);
}

fs_ratio fs_group_turn(const fs_pool *pool, const fs_group_usage *usage,
                       const fs_request_state *request)
{
    const fs_share *share = usage->share;
    bool is_reserved_here =
        fs_binds_all(request->reservation) && request->reservation->span.pool == pool;
    fs_ratio standing =
        standing_with(pool, usage, fs_request_resources(request),
                      is_reserved_here ? 0 : request->facts->count, share ? share->reserved : NULL);
    double bonus =
        share && share->deficit != 0 ? fs_deficit_bonus(share, size_of(pool, request)) : 0;
    return less_bonus(standing, bonus * FS_MILLION * FS_MILLION / (double)usage->shares);
}

fs_ratio fs_user_turn(const fs_pool *pool, const fs_request_state *request)
{
    const fs_member *member = &pool->members[request->owner->index];
    const fs_share *share = member->share;
    fs_ratio largest = fs_ratio_of(0, 1);
    for (size_t c = 0; c < pool->cloud->classes; c++)
        keep_larger(&largest, member->used[c] + (share ? share->reserved[c] : 0),
                    pool->capacity[c]);
    return less_bonus(largest, share && share->deficit != 0
                                   ? fs_deficit_bonus(share, size_of(pool, request))
                                   : 0);
}

const fs_ratio *fs_standing_now(const fs_pool *pool, const fs_group_usage *usage)
{
    fs_group_usage *it = pool->usages[usage->index];
    if (!FS_USES_CACHES || !it->has_standing)
        it->standing = fs_standing(pool, usage, NULL);
    it->has_standing = true;
    return &it->standing;
}

fs_ratio fs_dominant_use(const fs_pool *pool, const int64_t *used)
{
    fs_ratio largest = fs_ratio_of(0, 1);
    for (size_t c = 0; c < pool->cloud->classes; c++)
        keep_larger(&largest, used[c], pool->capacity[c]);
    return largest;
}

void fs_standings_changed(fs_pool *pool)
{
    pool->are_ranks_stale = true;
    for (size_t g = 0; g < pool->cloud->owners.group_count; g++)
        if (pool->usages[g])
            pool->usages[g]->has_standing = false;
}

double fs_boosts_follow(fs_pool *pool)
{
    const fs_cloud *cloud = pool->cloud;
    double now = cloud->epoch + cloud->now;
    double next = INFINITY;
    bool has_changed = false;
    for (size_t g = 0; pool->policy->has_boosts && g < cloud->owners.group_count; g++) {
        fs_group_usage *usage = pool->usages[g];
        if (!usage || !usage->settings->boost.shares)
            continue;
        const fs_boost *boost = &usage->settings->boost;
        has_changed |= usage->shares != fs_shares_at(usage->settings, now);
        usage->shares = fs_shares_at(usage->settings, now);
        if (now < (double)boost->until)
            next = fmin(next, (double)(now < (double)boost->from ? boost->from : boost->until));
    }
    if (has_changed)
        fs_standings_changed(pool);
    return next - cloud->epoch;
}

bool fs_group_usage_to_siblings(const fs_group_usage **a, const fs_group_usage **b)
{
    while ((*a)->parent != (*b)->parent) {
        const fs_group_usage **deeper = (*a)->group->depth > (*b)->group->depth ? a : b;
        *deeper = (*deeper)->parent;
    }
    return *a != *b;
}
