/* jansson's *_new functions and the format "o" take their argument also when they fail, and accept
 * NULL. */
#include "report/totals.h"

#include "base/sorted.h"
#include "cloud/credits.h"
#include "cloud/fair_share.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee_sizes.h"
#include "cloud/standing.h"

#include <math.h>
#include <stdlib.h>

#define MAX_TOTAL 0x1p60

typedef struct {
    const char *name;
    size_t index;
} name_index;

/* All keys are written in the order of their names. */
typedef struct {
    fs_output *output;
    const fs_cloud *cloud;
    name_index classes[FS_MAX_CLASSES];
    name_index *groups;
} writer;

/* Leaves out every class whose amount is `absent`. */
static void write_amounts(const writer *it, const char *key, const int64_t *amounts, int64_t absent)
{
    fs_output_key(it->output, key);
    fs_output_open(it->output, '{');
    for (const name_index *class = it->classes; class < it->classes + it->cloud->classes; class ++)
        if (amounts[class->index] != absent) {
            fs_output_key(it->output, class->name);
            fs_output_whole(it->output, amounts[class->index]);
        }
    fs_output_close(it->output, '}');
}

static void write_real(const writer *it, const char *key, double value)
{
    fs_output_key(it->output, key);
    fs_output_real(it->output, value);
}

/* What each user has of a group's user_limit. */
static void write_users(const writer *it, const fs_group_usage *usage)
{
    struct {
        const char *name;
        const int64_t *charged;
    } * users;
    size_t count = 0;
    for (const fs_user_usage *each = usage->user_usages; each; each = each->next_of_group)
        count++;
    users = count ? fs_arena_alloc(it->cloud->arena, count, sizeof *users) : NULL;
    if (!users)
        return;
    count = 0;
    for (const fs_user_usage *each = usage->user_usages; each; each = each->next_of_group) {
        users[count].name = each->user->name;
        users[count++].charged = each->charged;
    }
    FS_SORT(users, count);
    fs_output_key(it->output, "users");
    fs_output_open(it->output, '{');
    for (size_t i = 0; i < count; i++)
        write_amounts(it, users[i].name, users[i].charged, 0);
    fs_output_close(it->output, '}');
}

static void write_usage(const writer *it, const fs_pool *pool, const fs_group_usage *usage)
{
    fs_output *output = it->output;
    const fs_group *parent = usage->group->parent;
    int64_t shortfall[FS_MAX_CLASSES];
    int64_t offline[FS_MAX_CLASSES];
    int64_t idle[FS_VIEWS][FS_MAX_CLASSES];
    int64_t average[FS_MAX_CLASSES];
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        shortfall[c] = usage->promised[c] - usage->guarantee[c];
        offline[c] = usage->charged[c] - usage->used[c];
        for (fs_view view = 0; view < FS_VIEWS; view++)
            idle[view][c] = usage->committed_below[view][c] - usage->used[c];
        average[c] = (int64_t)((usage->average[c] + FS_MILLION / 2) / FS_MILLION);
    }
    fs_output_open(output, '{');
    write_amounts(it, "average", average, 0);
    const fs_share *share = pool->cloud->snapshot->forecast ? usage->share : NULL;
    write_real(it, "deficit", share ? round(share->deficit * 1e3) / 1e3 : 0);
    write_real(it, "fair_share", share ? round(share->fair * FS_MILLION) / FS_MILLION : 0);
    write_amounts(it, "guarantee", usage->guarantee, 0);
    write_amounts(it, "idle_below", idle[FS_WITH_RECLAIMS], 0);
    write_amounts(it, "limit", usage->limit, FS_UNLIMITED);
    write_amounts(it, "offline", offline, 0);
    fs_output_key(output, "parent");
    fs_output_name(output, parent ? parent->name : NULL);
    fs_output_key(output, "reclaiming");
    fs_output_flag(output, usage->reclaiming);
    write_real(it, "share", fs_dominant_use(pool, usage->used).value);
    write_real(it, "shares", (double)usage->shares / FS_MILLION);
    write_amounts(it, "shortfall", shortfall, 0);
    write_real(it, "standing", fs_standing(pool, usage, NULL).value / FS_MILLION);
    write_amounts(it, "unlent_below", idle[FS_UNLENT], 0);
    write_amounts(it, "used", usage->used, 0);
    write_users(it, usage);
    fs_output_key(output, "waiting");
    fs_output_whole(output, (int64_t)usage->waiting);
    fs_output_close(output, '}');
}

static bool matters(const fs_pool *pool, const fs_group_usage *usage)
{
    bool does = usage->has_access && usage->index < pool->cloud->owners.active_count;
    for (size_t c = 0; c < pool->cloud->classes; c++)
        does |= usage->charged[c] || usage->promised[c];
    return does;
}

static uint64_t mix(uint64_t digest, int64_t value)
{
    digest = (digest ^ (uint64_t)value) * UINT64_C(0x9E3779B97F4A7C15);
    return digest ^ digest >> 32;
}

static uint64_t mix_name(uint64_t digest, const char *name)
{
    for (; *name; name++)
        digest = mix(digest, *name);
    return mix(digest, 0);
}

/* Under one policy, this changes whenever the group's figures do. Of the average only the first
 * eight bits count, because decay would otherwise change every group in every round. */
static int64_t digest_of(const fs_pool *pool, const fs_group_usage *usage)
{
    uint64_t named = mix_name(mix(usage->reclaiming, (int64_t)pool->index + 2), usage->group->name);
    uint64_t digest = mix(named, usage->shares);
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        int64_t average = (int64_t)((usage->average[c] + FS_MILLION / 2) / FS_MILLION);
        int64_t dropped = 0;
        for (; average > UINT8_MAX; average >>= 1)
            dropped += UINT8_MAX + 1;
        const int64_t figures[] = {usage->used[c],
                                   usage->charged[c],
                                   usage->booked[c],
                                   usage->self_booked[c],
                                   usage->promised[c],
                                   usage->guarantee[c],
                                   usage->committed_below[FS_WITH_RECLAIMS][c],
                                   usage->committed_below[FS_UNLENT][c],
                                   average + dropped,
                                   usage->limit[c],
                                   usage->used[c] ? pool->capacity[c] : 0};
        uint64_t of_class = mix_name(named, pool->cloud->snapshot->classes.names[c]);
        bool is_blank = true;
        for (size_t i = 0; i < FS_COUNT(figures); i++) {
            of_class = mix(of_class, figures[i]);
            is_blank &= figures[i] == (i == FS_COUNT(figures) - 2 ? FS_UNLIMITED : 0);
        }
        for (const fs_user_usage *it = usage->user_usages; it; it = it->next_of_group)
            of_class +=
                it->charged[c] ? mix(mix_name(named + c, it->user->name), it->charged[c]) : 0;
        digest += is_blank ? 0 : of_class; /* a sum, since the order of the classes may change */
    }
    return (int64_t)(digest >> 1);
}

/* For a caller that has `known_totals`, each entry has a digest, and is only that if it is known.
 */
static void write_entry(const writer *it, const fs_pool *pool, const fs_group_usage *usage)
{
    const fs_snapshot *snapshot = pool->cloud->snapshot;
    int64_t digest = snapshot->known_totals ? digest_of(pool, usage) : 0;
    fs_output_key(it->output, usage->group->name);
    if (!snapshot->known_totals) {
        write_usage(it, pool, usage);
    } else if (bsearch(&digest, snapshot->known_totals, snapshot->known_count, sizeof digest,
                       fs_compare_numbers)) {
        fs_output_whole(it->output, digest);
    } else {
        fs_output_open(it->output, '[');
        fs_output_whole(it->output, digest);
        write_usage(it, pool, usage);
        fs_output_close(it->output, ']');
    }
}

/* A project outside the policy may have the name of one of its groups, which then keeps that key.
 */
static bool is_hidden(const fs_pool *pool, const fs_group_usage *usage)
{
    const fs_policy *policy = pool->cloud->policy;
    const fs_group *declared =
        usage->index < policy->group_count
            ? NULL
            : FS_FIND(policy->groups, policy->group_count, usage->group->name);
    const fs_group_usage *other = declared ? pool->usages[declared - policy->groups] : NULL;
    return other && matters(pool, other);
}

/* Lists the groups that use the pool, and those of the policy and the queue that may. */
static void write_groups(const writer *it, fs_pool *pool)
{
    const fs_cloud *cloud = pool->cloud;
    for (size_t g = 0; pool->own.count && g < cloud->policy->group_count; g++)
        fs_group_usage_open(pool, g);
    fs_output_key(it->output, "groups");
    fs_output_open(it->output, '{');
    for (size_t i = 0; i < cloud->owners.group_count; i++) {
        const fs_group_usage *usage = pool->usages[it->groups[i].index];
        if (usage && matters(pool, usage) && !is_hidden(pool, usage))
            write_entry(it, pool, usage);
    }
    fs_output_close(it->output, '}');
}

static void write_pool(const writer *it, fs_pool *pool)
{
    fs_output_key(it->output, pool->policy->name);
    fs_output_open(it->output, '{');
    write_amounts(it, "capacity", pool->capacity, 0);
    write_groups(it, pool);
    write_amounts(it, "held", pool->committed[FS_WITH_RECLAIMS], 0);
    fs_output_key(it->output, "hosts");
    fs_output_whole(it->output, (int64_t)pool->own.count);
    write_amounts(it, "unlent", pool->committed[FS_UNLENT], 0);
    write_amounts(it, "used", pool->used, 0);
    fs_output_close(it->output, '}');
}

void fs_totals_write(fs_cloud *cloud, fs_output *output)
{
    writer it = {output, cloud,
                 .groups = FS_NEW(cloud->arena, name_index, cloud->owners.group_count)};
    if (!it.groups)
        return;
    for (size_t c = 0; c < cloud->classes; c++)
        it.classes[c] = (name_index){cloud->snapshot->classes.names[c], c};
    for (size_t g = 0; g < cloud->owners.group_count; g++)
        it.groups[g] = (name_index){fs_owners_group(&cloud->owners, g)->name, g};
    FS_SORT(it.classes, cloud->classes);
    FS_SORT(it.groups, cloud->owners.group_count);
    fs_output_key(output, "pools");
    fs_output_open(output, '{');
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        write_pool(&it, &cloud->pools[p]);
    fs_output_close(output, '}');
}

static bool write_balances(const fs_credit_balance *balances, size_t count, json_t *object)
{
    for (const fs_credit_balance *balance = balances; balance < balances + count; balance++)
        if (balance->settings &&
            json_object_set_new(object, balance->name, fs_balance_write(balance)))
            return false;
    return true;
}

bool fs_credits_write(const fs_cloud *cloud, json_t *plan)
{
    const fs_owners *owners = &cloud->owners;
    json_t *credits = json_pack("{s:{}, s:{}}", "users", "groups");
    return !json_object_set_new(plan, "credits", credits) &&
           write_balances(owners->user_balances, owners->users.count,
                          json_object_get(credits, "users")) &&
           write_balances(owners->group_balances, owners->group_count,
                          json_object_get(credits, "groups"));
}

/* Reads the amount of one class under `key`. */
static bool read_amount(const fs_node *node, const char *key, const char *class, int64_t *out)
{
    const fs_node *amounts = FS_KEY(node, key);
    const fs_node *amount = FS_KEY(amounts, class);
    double value = 0;
    if (!fs_node_number(amount, 0, 4 * MAX_TOTAL, &value))
        return false;
    *out = (int64_t)fmin(value, MAX_TOTAL);
    return true;
}

static bool read_usage(const fs_pool *pool, const fs_node *node, fs_group_usage *usage)
{
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        const char *class = pool->cloud->snapshot->classes.names[c];
        int64_t guarantee = 0;
        int64_t shortfall = 0;
        int64_t average = 0;
        if (!read_amount(node, "used", class, &usage->used[c]) ||
            !read_amount(node, "offline", class, &usage->charged[c]) ||
            !read_amount(node, "idle_below", class, &usage->committed_below[FS_WITH_RECLAIMS][c]) ||
            !read_amount(node, "unlent_below", class, &usage->committed_below[FS_UNLENT][c]) ||
            !read_amount(node, "guarantee", class, &guarantee) ||
            !read_amount(node, "shortfall", class, &shortfall) ||
            !read_amount(node, "average", class, &average))
            return false;
        usage->charged[c] += usage->used[c];
        for (fs_view view = 0; view < FS_VIEWS; view++)
            usage->committed_below[view][c] += usage->used[c];
        usage->average[c] = (fs_wide)average * FS_MILLION;
        fs_guarantee_restore(pool, usage, c, guarantee + shortfall, guarantee);
    }
    const fs_node *users = FS_KEY(node, "users");
    for (fs_user_usage *it = usage->user_usages; it; it = it->next_of_group)
        for (size_t c = 0; c < pool->cloud->classes; c++)
            if (!read_amount(users, it->user->name, pool->cloud->snapshot->classes.names[c],
                             &it->charged[c]))
                return false;
    return fs_node_flag(FS_KEY(node, "reclaiming"), &usage->reclaiming);
}

static bool read_pool(fs_pool *pool, const fs_node *node)
{
    const fs_cloud *cloud = pool->cloud;
    for (size_t c = 0; c < cloud->classes; c++)
        if (!read_amount(node, "used", cloud->snapshot->classes.names[c], &pool->used[c]) ||
            !read_amount(node, "held", cloud->snapshot->classes.names[c],
                         &pool->committed[FS_WITH_RECLAIMS][c]) ||
            !read_amount(node, "unlent", cloud->snapshot->classes.names[c],
                         &pool->committed[FS_UNLENT][c]))
            return false;
    for (size_t i = 0; pool->policy->has_limits && i < cloud->owners.group_users.count; i++)
        if (!fs_group_user_open(pool, &cloud->owners.all_group_users[i]))
            return false;
    const fs_node *groups = FS_KEY(node, "groups");
    const char *name;
    json_t *value;
    json_object_foreach (groups->json, name, value) {
        size_t group = fs_owners_find_named(&cloud->owners, name);
        if (group == FS_ABSENT)
            continue;
        fs_group_usage *usage = fs_group_usage_open(pool, group);
        if (!usage || !read_usage(pool, FS_KEY(groups, name), usage))
            return false;
    }
    return true;
}

/* An hourly budget has gone on paying since its figures were written. */
static bool read_balance(const fs_node *node, int64_t age, fs_credit_balance *balance)
{
    int64_t in_use = 0;
    int64_t due = 0;
    int64_t spent = 0;
    double most = 9 * FS_MAX_CREDITS;
    if (!fs_node_whole(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &age) ||
        !fs_node_millionths(FS_KEY(node, "in_use"), 0, most, &in_use) ||
        !fs_node_millionths(FS_KEY(node, "due"), 0, most, &due) ||
        !fs_node_millionths(FS_KEY(node, "spent"), -most, most, &spent))
        return false;
    balance->in_use = in_use;
    balance->due = due;
    balance->spent = spent;
    if (fs_balance_has_budget(balance, FS_BY_THE_HOUR))
        balance->spent += fs_budget_accrue(in_use, 0, age);
    return true;
}

static bool read_balances(const fs_node *node, int64_t age, fs_credit_balance *balances,
                          size_t count)
{
    for (fs_credit_balance *balance = balances; node->json && balance < balances + count; balance++)
        if (balance->settings && !read_balance(FS_KEY(node, balance->name), age, balance))
            return false;
    return true;
}

bool fs_totals_read(fs_cloud *cloud, const fs_node *node)
{
    const fs_node *pools = FS_KEY(node, "pools");
    const fs_node *credits = FS_KEY(node, "credits");
    fs_owners *owners = &cloud->owners;
    int64_t age = 0;
    bool ok = fs_node_record(node, "pools, credits, age") &&
              fs_node_whole(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &age);
    for (size_t p = 0; ok && p < cloud->policy->pool_count; p++)
        ok = read_pool(&cloud->pools[p], FS_KEY(pools, cloud->pools[p].policy->name));
    return ok &&
           read_balances(FS_KEY(credits, "users"), age, owners->user_balances,
                         owners->users.count) &&
           read_balances(FS_KEY(credits, "groups"), age, owners->group_balances,
                         owners->group_count);
}
