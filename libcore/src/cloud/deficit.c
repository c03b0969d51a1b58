#include "cloud/deficit.h"

#include "base/letter_case.h"
#include "base/sorted.h"
#include "cloud/group_usage.h"

#include <math.h>

/* A week, as Slurm's default for past use. */
#define HALF_LIFE (7.0 * FS_DAY)
/* A group is moved by as much as would repay its deficit in this time, which is about as long as a
 * server runs. Much less would act on chance, and much more would come too late. */
#define REPAID_IN (6.0 * 3600)
/* One request's size is needed to round up, and one more to make up for having waited. */
#define MOST_SIZES 2

double fs_deficit_at(const fs_share *share, double time)
{
    if (time <= share->at || (share->deficit == 0 && share->due == share->use))
        return share->deficit;
    double lifetime = HALF_LIFE / log(2);
    double faded = -expm1((share->at - time) / lifetime);
    return share->deficit + ((share->due - share->use) * lifetime - share->deficit) * faded;
}

double fs_deficit_reaches(const fs_share *share, double deficit)
{
    double lifetime = HALF_LIFE / log(2);
    double most = (share->due - share->use) * lifetime;
    if (share->deficit >= deficit || most <= deficit)
        return share->deficit >= deficit ? share->at : INFINITY;
    return share->at + ceil(lifetime * log((most - share->deficit) / (most - deficit)));
}

static double beyond_guarantee(const fs_pool *pool, const fs_share *share, double history_weight,
                               const fs_request *request)
{
    const fs_group_usage *usage = share->usage;
    double largest = 0;
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        double amount = (double)(share->used[c] - (usage ? usage->booked[c] : 0));
        if (usage && history_weight > 0)
            amount += history_weight * ((double)usage->average[c] / FS_MILLION - amount);
        if (request)
            amount += (double)(share->reserved[c] +
                               fs_amounts_get(&request->spec.resources, c) * request->count);
        amount -= (double)fs_share_guarantee(share, c);
        if (pool->capacity[c] && amount > largest * (double)pool->capacity[c])
            largest = amount / (double)pool->capacity[c];
    }
    return largest;
}

double fs_share_taken(const fs_pool *pool, const fs_share *share, const fs_request *request)
{
    double weight = (double)pool->policy->history_weight / FS_MILLION;
    return beyond_guarantee(pool, share, weight, request);
}

/* One that has all that it wants, and no more than its fair share, neither gains nor loses. */
static bool competes(const fs_pool *pool, const fs_share *it)
{
    double use = beyond_guarantee(pool, it, 0, NULL);
    return use < it->wanted - FS_SAME_PART || use > it->extra + FS_SAME_PART;
}

/* Those who compete are due the room that they use together beyond their guarantees, in proportion
 * to what their shares give them. So room that stands idle, or that nobody else wants, is in
 * nobody's deficit. With `history`, use is counted as the standing counts it, so that both pull the
 * same way. Room that members have booked is use for which nothing is due, while others ask. */
static void follow(const fs_pool *pool, const fs_share *parent)
{
    double now = pool->cloud->now;
    double taken = 0;
    double extra = 0;
    for (fs_share *it = parent->first_child; it; it = it->next_sibling) {
        it->deficit = fs_deficit_at(it, now);
        it->at = now;
        it->due = it->use = fs_share_use(pool, it);
        it->is_settled = !parent->askers || !competes(pool, it);
        taken += it->is_settled ? 0 : fs_share_taken(pool, it, NULL);
        extra += it->is_settled ? 0 : it->extra;
    }
    for (fs_share *it = parent->first_child; it; it = it->next_sibling) {
        double gap = !it->is_settled && extra > 0
                         ? it->extra * taken / extra - fs_share_taken(pool, it, NULL)
                         : 0;
        if (fabs(gap) > FS_SAME_PART)
            it->due = fmax(it->use + gap, 0);
        if (it->usage && parent->askers > (it->next_size > 0))
            it->use += fs_part_in(pool, it->usage->self_booked);
        follow(pool, it);
    }
}

void fs_deficits_follow(const fs_pool *pool)
{
    if (pool->share)
        follow(pool, pool->share);
}

static double most_bonus(const fs_share *share, double size)
{
    return MOST_SIZES * FS_MAX(size, share->parent->usual_size);
}

double fs_deficit_bonus(const fs_share *share, double size)
{
    if (!share || share->deficit == 0 || !share->parent)
        return 0;
    double most = most_bonus(share, size);
    return fmax(fmin(share->deficit / REPAID_IN, most), -most);
}

double fs_bonus_reaches(const fs_share *share, double size, double bonus)
{
    return bonus <= most_bonus(share, size) ? fs_deficit_reaches(share, bonus * REPAID_IN)
                                            : INFINITY;
}

bool fs_deficit_is_stuck(const fs_share *share, double size)
{
    return share->deficit > MOST_SIZES * size * REPAID_IN && share->use < share->due;
}

/* A share that has no siblings has nobody to give the room to. */
void fs_deficit_charge(fs_share *user, double pool_seconds)
{
    for (fs_share *at = user; at && at->parent; at = at->parent)
        if (at->parent->first_child != at || at->next_sibling)
            at->deficit -= pool_seconds;
}

bool fs_deficits_restore(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    for (const fs_deficit_facts *facts = snapshot->deficits;
         facts < snapshot->deficits + snapshot->deficit_count; facts++) {
        fs_pool *pool = &cloud->pools[facts->pool - cloud->policy->pools];
        size_t group = fs_owners_add_named(&cloud->owners, facts->group);
        if (!fs_same_word(fs_owners_group(&cloud->owners, group)->name, facts->group))
            continue; /* a project that has joined a group since */
        const fs_group_user *owner =
            facts->user ? fs_owners_user_in(&cloud->owners, group, facts->user) : NULL;
        fs_group_usage *usage = fs_group_usage_open(pool, group);
        if (!usage || (owner && !fs_group_user_open(pool, owner)))
            return false;
        fs_share *it = owner ? fs_share_of_user(pool, owner) : fs_share_of_group(pool, usage);
        if (!it)
            return false;
        fs_share then = {.deficit = facts->deficit, .due = facts->due, .use = facts->use};
        it->deficit = fs_deficit_at(&then, snapshot->deficits_age);
    }
    return true;
}
