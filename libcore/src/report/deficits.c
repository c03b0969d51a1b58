/* Each pool has a list for each of its groups:
 *
 *   [deficit, fair share, due, use, {user: [deficit, fair share, due, use]}]
 *
 * Only a leaf has users. */
#include "report/deficits.h"

#include "base/sorted.h"
#include "cloud/deficit.h"

#include <math.h>

/* In seconds of the whole pool. A deficit that has faded below this is dropped. */
#define NEGLIGIBLE 1e-3

typedef struct {
    const char *name;
    const fs_share *share;
} named;

static bool has_deficit(const fs_share *share)
{
    return fabs(share->deficit) >= NEGLIGIBLE;
}

static bool matters(const fs_share *share)
{
    return share && (share->fair > 0 || share->use > 0 || has_deficit(share));
}

static void open_entry(fs_output *output, const named *it)
{
    const double figures[] = {it->share->deficit, it->share->fair, it->share->due, it->share->use};
    fs_output_key(output, it->name);
    fs_output_open(output, '[');
    for (size_t i = 0; i < FS_COUNT(figures); i++)
        fs_output_rounded(output, figures[i]);
}

static void write_users(fs_output *output, named *users, size_t count)
{
    if (!count)
        return;
    FS_SORT(users, count);
    fs_output_open(output, '{');
    for (size_t i = 0; i < count; i++) {
        open_entry(output, &users[i]);
        fs_output_close(output, ']');
    }
    fs_output_close(output, '}');
}

/* A project outside the policy may have the name of one of its groups, which then keeps that key.
 */
static bool is_hidden(const fs_cloud *cloud, const fs_group_usage *usage)
{
    return usage->index >= cloud->policy->group_count &&
           fs_owners_find_named(&cloud->owners, usage->group->name) != usage->index;
}

/* Those that have left the tree still have their deficits. */
static void write_pool(fs_pool *pool, named *groups, named *users, fs_output *output)
{
    const fs_cloud *cloud = pool->cloud;
    size_t count = 0;
    for (size_t i = 0; i < cloud->owners.group_users.count; i++)
        if (matters(pool->members[i].share))
            fs_share_of_user(pool, pool->members[i].share->owner);
    for (size_t g = 0; g < cloud->owners.group_count; g++) {
        const fs_group_usage *usage = pool->usages[g];
        if (usage && usage->share && (matters(usage->share) || usage->share->first_child) &&
            !is_hidden(cloud, usage))
            groups[count++] = (named){usage->group->name, usage->share};
    }
    FS_SORT(groups, count);
    fs_output_key(output, pool->policy->name);
    fs_output_open(output, '{');
    for (const named *group = groups; group < groups + count; group++) {
        size_t user_count = 0;
        for (const fs_share *it = group->share->first_child; it; it = it->next_sibling)
            if (it->owner && matters(it))
                users[user_count++] = (named){it->owner->user_balance->name, it};
        open_entry(output, group);
        write_users(output, users, user_count);
        fs_output_close(output, ']');
    }
    fs_output_close(output, '}');
}

void fs_deficits_write(fs_cloud *cloud, fs_output *output)
{
    named *groups = FS_NEW(cloud->arena, named, cloud->owners.group_count);
    named *users = FS_NEW(cloud->arena, named, cloud->owners.group_users.count);
    if (!groups || !users)
        return;
    fs_output_key(output, "deficits");
    fs_output_open(output, '{');
    fs_output_key(output, "age");
    fs_output_whole(output, 0);
    fs_output_key(output, "pools");
    fs_output_open(output, '{');
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].share)
            write_pool(&cloud->pools[p], groups, users, output);
    fs_output_close(output, '}');
    fs_output_close(output, '}');
}
