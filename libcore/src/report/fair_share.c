#include "report/fair_share.h"

#include "round/admit.h"

#include <math.h>

#define BISECTIONS 40

/* A group's claim on its parent's part of the pool, in fractions of the pool. */
typedef struct fs_stake {
    double wanted, guaranteed, shares;
} stake;

static stake stake_of(const fs_pool *pool, const fs_account *account)
{
    stake it = {.shares = (double)account->terms->shares};
    double most = 1;
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        double whole = (double)pool->capacity[c];
        double wanted = (double)account->used[c] + (double)account->asked[c];
        if (whole <= 0 || wanted <= 0)
            continue;
        it.wanted = fmax(it.wanted, wanted / whole);
        it.guaranteed = fmax(it.guaranteed, (double)account->guarantee[c] / whole);
        most = fmin(most, (double)account->limit[c] / whole);
    }
    it.wanted = fmin(it.wanted, most);
    return it;
}

static double part_at(const stake *it, double level)
{
    return fmin(it->wanted, it->guaranteed + level * it->shares);
}

/* Each sibling gets its guarantee and a part of the rest by its shares, but no more than it wants.
 * `stakes` has room for the siblings. */
static void divide(const fs_pool *pool, fs_account *first, double whole, stake *stakes)
{
    size_t count = 0;
    double high = 0;
    for (const fs_account *account = first; account; account = account->next_sibling) {
        stakes[count] = stake_of(pool, account);
        high = fmax(high, stakes[count].wanted / stakes[count].shares);
        count += stakes[count].wanted > 0;
    }
    double low = 0;
    for (int step = 0; count && step < BISECTIONS; step++) {
        double level = (low + high) / 2;
        double sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += part_at(&stakes[i], level);
        *(sum > whole ? &high : &low) = level;
    }
    for (fs_account *account = first; account; account = account->next_sibling) {
        stake own = stake_of(pool, account);
        account->fair_share = part_at(&own, low);
        divide(pool, account->first_child, account->fair_share, stakes);
    }
}

static void clear(const fs_pool *pool, fs_account *first)
{
    for (fs_account *account = first; account; account = account->next_sibling) {
        for (size_t c = 0; account->waiting && c < pool->cloud->classes; c++)
            account->asked[c] = 0;
        account->waiting = 0;
        clear(pool, account->first_child);
    }
}

void fs_shares_find(fs_pool *pool, fs_job *const *jobs, size_t count)
{
    fs_cloud *cloud = pool->cloud;
    if (!cloud->stakes)
        cloud->stakes = FS_NEW(cloud->arena, stake, cloud->owners.group_count);
    clear(pool, pool->first_account);
    for (size_t i = 0; i < count; i++) {
        const fs_job *job = jobs[i];
        if (job->stage == FS_STARTED || fs_admit_pool(pool, job, FS_EVER).cause)
            continue;
        for (fs_account *at = pool->accounts[job->seat->group]; at; at = at->parent) {
            fs_amounts_add(&job->request->claim.resources, job->request->count, at->asked);
            at->waiting++;
        }
    }
    if (cloud->stakes)
        divide(pool, pool->first_account, 1, cloud->stakes);
}
