/* fs_quote(): what a server costs, and who pays for it. */
#include "cloud/credits.h"
#include "json/writer.h"

static json_t *write_quote(const fs_group_user *owner, int64_t cost)
{
    json_t *quote =
        json_pack("{s:I, s:{}, s:{}}", "millionths", (json_int_t)cost, "users", "groups");
    for (fs_credit_balance *balance = NULL;
         quote && (balance = fs_group_user_next_balance(owner, balance));)
        if (balance->terms &&
            json_object_set_new(json_object_get(quote, balance->of_user ? "users" : "groups"),
                                balance->name, fs_balance_write(balance))) {
            json_decref(quote);
            return NULL;
        }
    return quote;
}

static char *quote(const fs_policy *policy, const fs_node *root)
{
    fs_snapshot scratch = {.classes = policy->classes};
    fs_server_spec spec = {.project = "", .user = "", .price_factor = FS_MILLION};
    fs_names aggregates = {0};
    const char *group = NULL;
    fs_owners owners;
    if (!fs_node_record(root, "project, group, user, aggregates, resources, price_factor") ||
        !fs_node_name(FS_KEY(root, "project"), &spec.project) ||
        !fs_node_name(FS_KEY(root, "group"), &group) ||
        !fs_node_name(FS_KEY(root, "user"), &spec.user) ||
        !fs_node_names(FS_KEY(root, "aggregates"), &aggregates) ||
        !fs_snapshot_amounts(&scratch, FS_KEY(root, "resources"), 1, &spec.resources) ||
        !fs_node_millionths(FS_KEY(root, "price_factor"), 0, FS_MAX_PRICE_FACTOR,
                            &spec.price_factor) ||
        !fs_owners_init(&owners, policy, 2, root->arena))
        return NULL;
    fs_group_user owner = *fs_owners_group_user(&owners, &spec);
    if (group)
        owner.group_balance = &owners.group_balances[fs_owners_add_named(&owners, group)];
    else if (!*spec.project)
        owner.group_balance = NULL;
    const fs_pool_policy *pool =
        fs_policy_find_pool(policy, aggregates.items, aggregates.count, NULL);
    return fs_dump_new(write_quote(&owner, fs_cost(&pool->price, &spec)), root->arena);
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
