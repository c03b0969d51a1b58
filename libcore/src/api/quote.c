/* fs_quote(): what a server costs, who pays for it, and how long it may run. */
#include "base/sorted.h"
#include "cloud/credits.h"
#include "policy/time_limits.h"
#include "json/writer.h"

static json_t *write_quote(const fs_group_user *owner, int64_t cost, const fs_term *term,
                           int64_t cut, bool is_exempt)
{
    json_t *quote =
        json_pack("{s:I, s:{}, s:{}, s:o, s:o, s:s, s:I, s:o, s:b}", "millionths", (json_int_t)cost,
                  "users", "groups", "time_limit", fs_seconds_write(term->length), "max_time_limit",
                  fs_seconds_write(term->most), "at_end", fs_at_end_name(term->at_end), "notice",
                  (json_int_t)term->notice, "cut_to", fs_seconds_write(cut), "exempt", is_exempt);
    for (fs_credit_balance *balance = NULL;
         quote && (balance = fs_group_user_next_balance(owner, balance));)
        if (balance->settings &&
            json_object_set_new(json_object_get(quote, balance->of_user ? "users" : "groups"),
                                balance->name, fs_balance_write(balance))) {
            json_decref(quote);
            return NULL;
        }
    return quote;
}

/* A server that has a term keeps its at_end, unless the setting that gave it has become milder. */
static bool review_at_end(const fs_policy *policy, const fs_node *root, const fs_time_limit *limit,
                          fs_term *term)
{
    int given = (int)term->at_end;
    const char *booking = NULL;
    bool is_running = false;
    if (!fs_node_choice(FS_KEY(root, "at_end"), FS_AT_ENDS, &given) ||
        !fs_node_name(FS_KEY(root, "booking"), &booking) ||
        !fs_node_flag(FS_KEY(root, "running"), &is_running))
        return false;
    term->at_end = booking
                       ? fs_at_end_in_booking(fs_policy_booking(policy, booking), (fs_at_end)given)
                       : fs_at_end_under(limit, (fs_at_end)given);
    if (is_running)
        term->at_end = FS_MIN(term->at_end, FS_SHELVE);
    return true;
}

static bool find_cut(const fs_policy *policy, const fs_node *from, const fs_group *leaf,
                     const fs_term *term, int64_t *cut)
{
    const char *name = "";
    int64_t flavor_most = 0;
    *cut = FS_UNLIMITED;
    if (!from->json)
        return true;
    if (!fs_node_record(from, "pool, max_time_limit") ||
        !fs_node_required_name(FS_KEY(from, "pool"), &name) ||
        !fs_node_duration(FS_KEY(from, "max_time_limit"), 1, &flavor_most))
        return false;
    const fs_pool_policy *pool = fs_snapshot_pool(policy, FS_KEY(from, "pool"), name);
    if (!pool)
        return false;
    fs_term before = fs_term_of(fs_time_limit_of(pool, leaf), 0, flavor_most);
    *cut = fs_term_cut(&before, term);
    return true;
}

static char *quote(const fs_policy *policy, const fs_node *root)
{
    fs_snapshot scratch = {.classes = policy->classes};
    fs_server_spec spec = {.project = "", .user = "", .price_factor = FS_MILLION};
    fs_names aggregates = {0};
    const char *group = NULL;
    const char *pool_name = NULL;
    int64_t asked = 0;
    int64_t flavor_most = 0;
    fs_owners owners;
    if (!fs_node_record(root, "project, group, user, aggregates, pool, resources, price_factor, "
                              "time_limit, max_time_limit, running, at_end, booking, from") ||
        !fs_node_name(FS_KEY(root, "pool"), &pool_name) ||
        !fs_node_duration(FS_KEY(root, "time_limit"), 1, &asked) ||
        !fs_node_duration(FS_KEY(root, "max_time_limit"), 1, &flavor_most) ||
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
        owner.group = fs_owners_add_named(&owners, group);
    owner.group_balance = group || *spec.project ? &owners.group_balances[owner.group] : NULL;
    const fs_pool_policy *pool =
        pool_name ? fs_snapshot_pool(policy, FS_KEY(root, "pool"), pool_name)
                  : fs_policy_find_pool(policy, aggregates.items, aggregates.count, NULL);
    if (!pool)
        return NULL;
    const fs_group *leaf = fs_owners_group(&owners, owner.group);
    const fs_time_limit *limit = fs_time_limit_of(pool, leaf);
    fs_term term = fs_term_of(limit, asked, flavor_most);
    int64_t cut;
    if (!review_at_end(policy, root, limit, &term) ||
        !find_cut(policy, FS_KEY(root, "from"), leaf, &term, &cut))
        return NULL;
    int64_t cost = fs_cost(&pool->price, &spec);
    return fs_dump_new(write_quote(&owner, cost, &term, cut, leaf->is_exempt), root->arena);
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
