/* fs_quote(): what a server costs, and who pays for it. */
#include "cloud/credits.h"
#include "json/writer.h"

static json_t *write_quote(const fs_seat *seat, int64_t cost)
{
    json_t *quote =
        json_pack("{s:I, s:{}, s:{}}", "millionths", (json_int_t)cost, "users", "groups");
    for (fs_purse *purse = NULL; quote && (purse = fs_seat_next_purse(seat, purse));)
        if (purse->allowance &&
            json_object_set_new(json_object_get(quote, purse->of_user ? "users" : "groups"),
                                purse->name, fs_purse_write(purse))) {
            json_decref(quote);
            return NULL;
        }
    return quote;
}

static char *quote(const fs_policy *policy, const fs_node *root)
{
    fs_snapshot scratch = {.classes = policy->classes};
    fs_claim claim = {.project = "", .user = "", .price_factor = FS_MILLION};
    fs_names aggregates = {0};
    const char *group = NULL;
    fs_owners owners;
    if (!fs_node_record(root, "project, group, user, aggregates, resources, price_factor") ||
        !fs_node_name(FS_KEY(root, "project"), &claim.project) ||
        !fs_node_name(FS_KEY(root, "group"), &group) ||
        !fs_node_name(FS_KEY(root, "user"), &claim.user) ||
        !fs_node_names(FS_KEY(root, "aggregates"), &aggregates) ||
        !fs_snapshot_amounts(&scratch, FS_KEY(root, "resources"), 1, &claim.resources) ||
        !fs_node_millionths(FS_KEY(root, "price_factor"), 0, FS_MAX_PRICE_FACTOR,
                            &claim.price_factor) ||
        !fs_owners_init(&owners, policy, 2, root->arena))
        return NULL;
    fs_seat seat = *fs_owners_seat(&owners, &claim);
    if (group)
        seat.group_purse = &owners.group_purses[fs_owners_add_named(&owners, group)];
    else if (!*claim.project)
        seat.group_purse = NULL;
    const fs_pool_policy *pool =
        fs_policy_find_pool(policy, aggregates.items, aggregates.count, NULL);
    return fs_dump_new(write_quote(&seat, fs_cost(&pool->price, &claim)), root->arena);
}

char *fs_quote(const fs_policy *policy, fs_text server, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_node root;
    char *text =
        fs_node_parse(&root, server, FS_MAX_POLICY_BYTES, &arena) ? quote(policy, &root) : NULL;
    json_decref(root.json);
    fs_arena_release(&arena);
    return text;
}
