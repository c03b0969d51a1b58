/* Guarantees are promised from the leaves up and then shared out from the top down.
 *
 *   promised    what the policy states; else, for VCPU and MEMORY_MB, the same fraction of the pool
 *               as the other of the two; else the sum of the children's.
 *   guarantee   that, shrunk by priority and then in proportion to fit what the parent has.
 *   held        what is committed, or the stated guarantee if that is more and is not lent.
 */
#include "cloud/guarantee.h"

#include "base/sorted.h"
#include "cloud/account.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PROMISE ((fs_wide)1 << 62)
#define UNSTATED (-1)

static const fs_quantity *find_partner(const fs_quantities *named, const char *class)
{
    if (!strcmp(class, "VCPU"))
        return FS_FIND(named->items, named->count, "MEMORY_MB");
    return strcmp(class, "MEMORY_MB") ? NULL : FS_FIND(named->items, named->count, "VCPU");
}

static fs_wide stated_amount(const fs_pool *pool, const fs_account *account, size_t class)
{
    const fs_quantities *named = &account->terms->guarantee;
    if (!named->count || (!account->has_access && !strcmp(account->terms->name, "*")))
        return UNSTATED;
    const fs_quantity *own = fs_quantities_get(named, class);
    if (own)
        return fs_quantity_floor(own, pool->capacity[class]);
    const fs_quantity *partner = find_partner(named, pool->cloud->snapshot->classes.names[class]);
    if (!partner)
        return UNSTATED;
    if (partner->percent)
        return fs_quantity_floor(partner, pool->capacity[class]);
    int64_t whole = pool->capacity[partner->class];
    return whole ? (fs_wide)partner->value * pool->capacity[class] / whole : 0;
}

static fs_wide promise(const fs_pool *pool, fs_account *first, size_t class)
{
    fs_wide sum = 0;
    for (fs_account *account = first; account; account = account->next_sibling) {
        fs_wide inherited = promise(pool, account->first_child, class);
        fs_wide stated = stated_amount(pool, account, class);
        fs_wide amount = stated == UNSTATED ? inherited : stated;
        account->promised[class] = (int64_t)FS_MIN(amount, MAX_PROMISE);
        sum += account->promised[class];
    }
    return sum;
}

static int64_t held_with(const fs_account *account, fs_view view, size_t class, int64_t more)
{
    bool keeps = !account->terms->lend || (account->reclaiming && view == FS_WITH_RECLAIMS);
    return FS_MAX(account->committed[view][class] + more, keeps ? account->stated[class] : 0);
}

int64_t fs_held_growth(const fs_account *leaf, fs_view view, size_t class, int64_t more)
{
    for (const fs_account *account = leaf; account; account = account->parent)
        more = held_with(account, view, class, more) - held_with(account, view, class, 0);
    return more;
}

static void commit(fs_pool *pool, fs_account *account, fs_view view, size_t class, int64_t more)
{
    for (; account && more; account = account->parent) {
        int64_t before = held_with(account, view, class, 0);
        account->committed[view][class] += more;
        more = held_with(account, view, class, 0) - before;
    }
    pool->held[view][class] += more;
}

void fs_held_add(fs_pool *pool, fs_account *account, size_t class, int64_t more)
{
    for (fs_view view = 0; view < FS_VIEWS; view++)
        commit(pool, account, view, class, more);
}

bool fs_held_allows(const fs_pool *pool, const fs_account *leaf, size_t class, int64_t more)
{
    for (fs_view view = 0; view < FS_VIEWS; view++) {
        int64_t held = pool->held[view][class];
        int64_t growth = held > pool->used[class] ? fs_held_growth(leaf, view, class, more) : 0;
        if (growth > 0 && held + growth > pool->capacity[class])
            return false;
    }
    return true;
}

void fs_guarantee_restore(const fs_pool *pool, fs_account *account, size_t class, int64_t promised,
                          int64_t guarantee)
{
    account->promised[class] = promised;
    account->guarantee[class] = guarantee;
    account->stated[class] = stated_amount(pool, account, class) == UNSTATED ? 0 : guarantee;
}

static int by_priority(const void *left, const void *right)
{
    return FS_ORDER((*(fs_account *const *)right)->terms->priority,
                    (*(fs_account *const *)left)->terms->priority);
}

/* Divides `available` among siblings. `spare` has room for them and all their descendants. */
static void share_out(fs_pool *pool, fs_account *first, size_t class, fs_wide available,
                      fs_account **spare)
{
    size_t count = 0;
    for (fs_account *account = first; account; account = account->next_sibling)
        if (account->promised[class] || account->first_child)
            spare[count++] = account;
    qsort(spare, count, sizeof *spare, by_priority);
    for (size_t next = 0, end = 0; next < count;) {
        fs_wide wanted = 0;
        for (; end < count && !by_priority(&spare[next], &spare[end]); end++)
            wanted += spare[end]->promised[class];
        for (; next < end; next++) {
            fs_account *account = spare[next];
            int64_t promised = account->promised[class];
            int64_t got = wanted > available ? (int64_t)(promised * available / wanted) : promised;
            fs_guarantee_restore(pool, account, class, promised, got);
            fs_held_add(pool, account->parent, class, held_with(account, FS_UNLENT, class, 0));
            share_out(pool, account->first_child, class, got, spare + count);
        }
        available -= FS_MIN(wanted, available);
    }
}

bool fs_guarantees_set(fs_pool *pool)
{
    if (!pool->policy->has_guarantees)
        return true;
    const fs_cloud *cloud = pool->cloud;
    for (size_t g = 0; g < cloud->owners.group_count; g++)
        if (fs_policy_terms(pool->policy, fs_owners_group(&cloud->owners, g))->guarantee.count &&
            !fs_account_open(pool, g))
            return false;
    fs_account **spare = FS_NEW(cloud->arena, fs_account *, cloud->owners.group_count);
    for (size_t c = 0; spare && c < cloud->classes; c++) {
        promise(pool, pool->first_account, c);
        share_out(pool, pool->first_account, c, pool->capacity[c], spare);
    }
    return spare != NULL;
}

bool fs_is_inside(const fs_pool *pool, const fs_account *account, const fs_amounts *resources,
                  int64_t count)
{
    bool uses_one = false;
    for (size_t c = 0; pool->policy->has_guarantees && c < pool->cloud->classes; c++) {
        if (!account->promised[c])
            continue;
        int64_t asked = fs_amounts_get(resources, c) * count;
        if (account->used[c] + asked > account->guarantee[c])
            return false;
        uses_one |= asked > 0;
    }
    return uses_one;
}

bool fs_is_covered(const fs_pool *pool, const fs_job *job, const fs_account *top)
{
    const fs_request *request = job->request;
    for (const fs_account *at = pool->accounts[job->seat->group]; at != top; at = at->parent)
        if (fs_is_inside(pool, at, &request->claim.resources, request->count))
            return true;
    return false;
}

static void set_reclaiming(fs_pool *pool, fs_account *account, bool reclaiming)
{
    bool was = account->reclaiming;
    for (size_t c = 0; was != reclaiming && c < pool->cloud->classes; c++) {
        account->reclaiming = was;
        int64_t before = held_with(account, FS_WITH_RECLAIMS, c, 0);
        account->reclaiming = reclaiming;
        commit(pool, account->parent, FS_WITH_RECLAIMS, c,
               held_with(account, FS_WITH_RECLAIMS, c, 0) - before);
    }
}

bool fs_lenders_reclaim(fs_pool *pool, const fs_job *job)
{
    const fs_request *request = job->request;
    bool any = false;
    for (fs_account *at = pool->accounts[job->seat->group]; at; at = at->parent)
        if (at->terms->lend && !at->reclaiming &&
            fs_is_inside(pool, at, &request->claim.resources, request->count)) {
            set_reclaiming(pool, at, true);
            any = true;
        }
    return any;
}

void fs_lenders_resume(fs_pool *pool)
{
    for (size_t g = 0; pool->policy->has_guarantees && g < pool->cloud->owners.group_count; g++)
        if (pool->accounts[g])
            set_reclaiming(pool, pool->accounts[g], false);
}
