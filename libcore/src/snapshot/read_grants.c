#include "snapshot/read_grants.h"

#include "base/sorted.h"

/* A grant without `from` is open, so the balance has its credits already. */
static bool read_grant(const fs_node *node, fs_grant *grant)
{
    const fs_node *credits = FS_KEY(node, "credits");
    const fs_node *from = FS_KEY(node, "from");
    *grant = (fs_grant){.until = INT64_MAX, .stage = from->json ? FS_GRANT_COMING : FS_GRANT_OPEN};
    if (!fs_node_record(node, "credits, from, until") || !fs_node_required(credits) ||
        !fs_node_millionths(credits, 0, (double)FS_MAX_BALANCE / FS_MILLION, &grant->amount) ||
        !fs_node_whole(from, 0, FS_MAX_AMOUNT, &grant->from) ||
        !fs_node_whole(FS_KEY(node, "until"), 0, FS_MAX_AMOUNT, &grant->until))
        return false;
    grant->left = from->json ? 0 : grant->amount;
    return grant->from <= grant->until || fs_node_fail(node, "ends before it starts");
}

static bool read_holder(const fs_node *list, fs_grant_holder *holder)
{
    *holder = (fs_grant_holder){list->key, json_array_size(list->json), NULL};
    if (holder->count > FS_MAX_GRANTS)
        return fs_node_fail(list, "more than the limit of %d grants", FS_MAX_GRANTS);
    holder->grants = FS_NEW(list->arena, fs_grant, holder->count);
    bool ok = holder->grants && fs_node_list(list);
    for (size_t i = 0; ok && i < holder->count; i++)
        ok = read_grant(FS_AT(list, i), &holder->grants[i]);
    return ok;
}

static bool read_holders(const fs_node *node, fs_grant_holders *holders)
{
    holders->items = FS_NEW(node->arena, fs_grant_holder, json_object_size(node->json));
    if (!holders->items || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value)
        if (!read_holder(FS_KEY(node, key), &holders->items[holders->count++]))
            return false;
    FS_SORT(holders->items, holders->count);
    return true;
}

bool fs_snapshot_read_grants(fs_snapshot *snapshot, const fs_node *node)
{
    if (!node->json)
        return true;
    return fs_node_record(node, "users, groups") &&
           read_holders(FS_KEY(node, "users"), &snapshot->user_grants) &&
           read_holders(FS_KEY(node, "groups"), &snapshot->group_grants) &&
           (snapshot->now > 0 || fs_node_fail(node, "needs the snapshot's now"));
}
