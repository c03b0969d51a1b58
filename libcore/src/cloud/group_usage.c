#include "cloud/account.h"

static void set_limits(const fs_pool *pool, fs_account *account)
{
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        const fs_quantity *limit = fs_quantities_get(&account->terms->limit, c);
        account->limit[c] = limit ? fs_quantity_ceil(limit, pool->capacity[c]) : FS_UNLIMITED;
        account->absolute_limit[c] = limit && !limit->percent ? limit->value : FS_UNLIMITED;
    }
}

static fs_account *new_account(const fs_cloud *cloud, size_t group)
{
    size_t classes = cloud->classes;
    fs_account *account = FS_NEW(cloud->arena, fs_account, 1);
    int64_t *amounts = fs_cloud_new_amounts(cloud, 10);
    fs_wide *average = FS_NEW(cloud->arena, fs_wide, classes);
    if (!account || !amounts || !average)
        return NULL;
    *account = (fs_account){
        .group = fs_owners_group(&cloud->owners, group),
        .index = group,
        .used = amounts,
        .charged = amounts + classes,
        .limit = amounts + 2 * classes,
        .absolute_limit = amounts + 3 * classes,
        .promised = amounts + 4 * classes,
        .guarantee = amounts + 5 * classes,
        .stated = amounts + 6 * classes,
        .committed = {amounts + 7 * classes, amounts + 8 * classes},
        .asked = amounts + 9 * classes,
        .average = average,
    };
    return account;
}

fs_account *fs_account_open(fs_pool *pool, size_t group)
{
    if (pool->accounts[group])
        return pool->accounts[group];
    const fs_policy *policy = pool->cloud->policy;
    fs_account *account = new_account(pool->cloud, group);
    if (!account)
        return NULL;
    if (account->group->parent) {
        account->parent = fs_account_open(pool, (size_t)(account->group->parent - policy->groups));
        if (!account->parent)
            return NULL;
    }
    fs_account **first = account->parent ? &account->parent->first_child : &pool->first_account;
    account->next_sibling = *first;
    *first = account;
    account->terms = fs_policy_terms(pool->policy, account->group);
    account->has_access =
        !pool->policy->access.given || (account->parent && account->parent->has_access) ||
        (group < policy->group_count && fs_names_has(&pool->policy->access, account->group->name));
    set_limits(pool, account);
    pool->accounts[group] = account;
    return account;
}

bool fs_seat_open(fs_pool *pool, const fs_seat *seat)
{
    int64_t **use = &pool->seat_use[seat->index];
    if (!*use && fs_account_open(pool, seat->group))
        *use = fs_cloud_new_amounts(pool->cloud, 1);
    return *use != NULL;
}
