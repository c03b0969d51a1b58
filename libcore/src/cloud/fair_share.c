/* Siblings divide their parent's room by progressive filling. Each starts from its guarantee, and
 * all rise in proportion to their shares. One stops when it has what it wants, or when a class that
 * it needs runs out:
 *
 *   extra = min(wanted, level x shares)
 *
 * As in the standing, a guarantee counts class by class: one of GPUs brings no more cores.
 * The users of a group have one share each. */
#include "cloud/fair_share.h"

#include "base/sorted.h"
#include "cloud/spans.h"

#include <math.h>
#include <string.h>

static fs_share *open_share(const fs_pool *pool, fs_share **slot, const int64_t *used)
{
    if (*slot)
        return *slot;
    const fs_cloud *cloud = pool->cloud;
    size_t classes = cloud->classes;
    fs_share *it = FS_NEW(cloud->arena, fs_share, 1);
    int64_t *amounts = fs_cloud_new_amounts(cloud, 4);
    double *shape = FS_NEW(cloud->arena, double, classes);
    if (!it || !amounts || !shape)
        return NULL;
    *it = (fs_share){.used = used,
                     .asked = amounts,
                     .reserved = amounts + classes,
                     .idle = amounts + 2 * classes,
                     .guaranteed = amounts + 3 * classes,
                     .shape = shape,
                     .at = cloud->now};
    return *slot = it;
}

static fs_share *list_under(fs_share *parent, fs_share *child)
{
    if (!parent || !child)
        return NULL;
    child->parent = parent;
    child->next_sibling = parent->first_child;
    child->is_listed = true;
    return parent->first_child = child;
}

fs_share *fs_share_of_group(fs_pool *pool, fs_group_usage *usage)
{
    if (!usage)
        return open_share(pool, &pool->share, pool->used);
    if (usage->share && usage->share->is_listed)
        return usage->share;
    fs_share *it = open_share(pool, &usage->share, usage->used);
    if (it)
        it->usage = usage;
    return list_under(fs_share_of_group(pool, usage->parent), it);
}

fs_share *fs_share_of_user(fs_pool *pool, const fs_group_user *owner)
{
    fs_member *member = &pool->members[owner->index];
    if (member->share && member->share->is_listed)
        return member->share;
    fs_share *it = open_share(pool, &member->share, member->used);
    if (it)
        it->owner = owner;
    return list_under(fs_share_of_group(pool, pool->usages[owner->group]), it);
}

double fs_part_of(const fs_pool *pool, const fs_amounts *resources, int64_t count)
{
    double largest = 0;
    for (const fs_amount *need = resources->items; need < resources->items + resources->count;
         need++) {
        double part =
            (double)(need->value * count) / (double)FS_MAX(pool->capacity[need->class], 1);
        largest = FS_MAX(largest, part);
    }
    return largest;
}

static double fraction_of(const fs_pool *pool, size_t class, int64_t amount)
{
    return amount > 0 && pool->capacity[class] ? (double)amount / (double)pool->capacity[class] : 0;
}

double fs_part_in(const fs_pool *pool, const int64_t *amounts)
{
    double largest = 0;
    for (size_t c = 0; c < pool->cloud->classes; c++)
        largest = fmax(largest, fraction_of(pool, c, amounts[c]));
    return largest;
}

static int64_t unbooked(const fs_share *share, size_t class)
{
    return share->used[class] - (share->usage ? share->usage->booked[class] : 0);
}

double fs_share_use(const fs_pool *pool, const fs_share *share)
{
    double largest = 0;
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        double part = fraction_of(pool, c, unbooked(share, c));
        largest = FS_MAX(largest, part);
    }
    return largest;
}

static void clear(fs_share *first, size_t classes)
{
    for (fs_share *it = first; it; it = it->next_sibling) {
        if (it->next_size == 0)
            continue;
        memset(it->asked, 0, classes * sizeof *it->asked);
        it->next_size = 0;
        clear(it->first_child, classes);
    }
}

void fs_shares_clear(fs_pool *pool)
{
    clear(pool->share, pool->cloud->classes);
}

void fs_share_ask(fs_share *user, const fs_amounts *resources, int64_t count)
{
    for (fs_share *at = user; at; at = at->parent)
        fs_amounts_add(resources, count, at->asked);
}

/* The most that limits let a group or a user have of a class. */
static int64_t limit_of(const fs_pool *pool, const fs_share *share, size_t class)
{
    if (share->usage)
        return share->usage->group->is_exempt ? FS_UNLIMITED : share->usage->limit[class];
    const fs_user_usage *limited = pool->members[share->owner->index].limited;
    const fs_quantity *limit =
        limited ? fs_quantities_get(&limited->usage->settings->user_limit, class) : NULL;
    return limit ? fs_quantity_ceil(limit, pool->capacity[class]) : FS_UNLIMITED;
}

int64_t fs_share_guarantee(const fs_share *share, size_t class)
{
    const fs_group_usage *usage = share->usage;
    if (!usage)
        return 0;
    return usage->group->is_exempt ? share->used[class]
                                   : FS_MAX(usage->guarantee[class] - share->idle[class], 0);
}

/* Sets what a group or a user brings to the division of its parent's room. */
static void find_demand(const fs_pool *pool, fs_share *it)
{
    const fs_group_usage *usage = it->usage;
    size_t classes = pool->cloud->classes;
    double largest = 0;
    for (size_t c = 0; c < classes; c++) {
        int64_t demand = unbooked(it, c) + it->asked[c];
        if (usage && !usage->settings->lend)
            it->idle[c] = FS_MAX(it->idle[c], usage->stated[c] - it->used[c] - it->asked[c]);
        it->guaranteed[c] = FS_MIN(fs_share_guarantee(it, c), demand);
        it->shape[c] = fraction_of(pool, c, demand - it->guaranteed[c]);
        largest = FS_MAX(largest, it->shape[c]);
    }
    it->wanted = largest;
    it->weight = usage ? (double)usage->shares / FS_MILLION : 1;
    for (size_t c = 0; c < classes; c++) {
        if (it->shape[c] == 0)
            continue;
        it->shape[c] /= largest;
        int64_t limit = pool->policy->has_limits ? limit_of(pool, it, c) : FS_UNLIMITED;
        if (limit != FS_UNLIMITED)
            it->wanted =
                fmin(it->wanted,
                     fraction_of(pool, c, limit - it->idle[c] - it->guaranteed[c]) / it->shape[c]);
    }
}

/* A group with no servers and no requests in the pool still keeps a guarantee that it does not
 * lend. */
static void list_guarantees(fs_pool *pool)
{
    const fs_cloud *cloud = pool->cloud;
    for (size_t g = 0; pool->policy->has_guarantees && g < cloud->owners.group_count; g++)
        if (pool->usages[g] && pool->usages[g]->settings->guarantee.count &&
            (g < cloud->policy->group_count || cloud->presence[g]))
            fs_share_of_group(pool, pool->usages[g]);
}

/* Finds the demands from the leaves up, and takes those that have nothing off the tree. Their
 * deficits only fade until they return. */
static size_t gather(const fs_pool *pool, fs_share *parent)
{
    size_t classes = pool->cloud->classes;
    size_t visited = 1;
    double largest = 0;
    memset(parent->idle, 0, classes * sizeof *parent->idle);
    parent->askers = 0;
    parent->usual_size = 0;
    for (fs_share **link = &parent->first_child; *link;) {
        fs_share *it = *link;
        visited += gather(pool, it);
        find_demand(pool, it);
        bool is_empty =
            !it->first_child && it->wanted == 0 && it->next_size == 0 && it->due == it->use;
        for (size_t c = 0; c < classes; c++) {
            parent->idle[c] += it->idle[c];
            is_empty &= !it->idle[c] && !it->used[c];
        }
        parent->askers += it->next_size > 0;
        /* The second largest, so that one outsize request does not count. */
        parent->usual_size = FS_MAX(parent->usual_size, FS_MIN(largest, it->next_size));
        largest = FS_MAX(largest, it->next_size);
        if (is_empty) {
            it->is_listed = false;
            it->fair = it->extra = it->due = it->use = 0;
            *link = it->next_sibling;
        } else {
            link = &it->next_sibling;
        }
    }
    return visited;
}

/* How much further the level can rise before a class runs out, if no sibling stops before. It is
 * infinite if none is still rising. `left` gets what remains of each class at this level. */
static double room_to_rise(const fs_share *parent, size_t classes, const double *room, double level,
                           double *left)
{
    double slope[FS_MAX_CLASSES];
    for (size_t c = 0; c < classes; c++) {
        left[c] = room[c];
        slope[c] = 0;
    }
    for (fs_share *it = parent->first_child; it; it = it->next_sibling) {
        if (!it->is_settled) {
            it->most = level * it->weight;
            it->extra = FS_MIN(it->most, it->wanted);
        }
        double rate = !it->is_settled && it->most < it->wanted ? it->weight : 0;
        for (size_t c = 0; c < classes; c++) {
            left[c] -= it->extra * it->shape[c];
            slope[c] += rate * it->shape[c];
        }
    }
    double rise = INFINITY;
    for (size_t c = 0; c < classes; c++)
        if (slope[c] > 0)
            rise = fmin(rise, left[c] > FS_SAME_PART / 16 ? left[c] / slope[c] : 0);
    return rise;
}

static void settle_those_short(const fs_share *parent, size_t classes, const double *left)
{
    for (fs_share *it = parent->first_child; it; it = it->next_sibling)
        for (size_t c = 0; c < classes; c++)
            it->is_settled |= it->shape[c] > 0 && left[c] <= FS_SAME_PART / 16;
}

/* Each step ends with a class that has run out, or passes a sibling that has all that it wants.
 * `most` is the part that the parent could get. */
static void divide(const fs_pool *pool, const fs_share *parent, double *room, double most)
{
    size_t classes = pool->cloud->classes;
    double left[FS_MAX_CLASSES] = {0};
    for (fs_share *it = parent->first_child; it; it = it->next_sibling) {
        it->is_settled = false;
        for (size_t c = 0; it->usage && c < classes; c++)
            room[c] -= fraction_of(pool, c, it->guaranteed[c]);
    }
    for (double level = 0, rise; !isinf(rise = room_to_rise(parent, classes, room, level, left));) {
        if (level + rise == level)
            settle_those_short(parent, classes, left);
        if (rise > 0 && level + rise == level)
            break;
        level += rise;
    }
    for (fs_share *it = parent->first_child; it; it = it->next_sibling) {
        it->most = it->is_settled ? fmin(it->most, most) : most;
        it->fair = 0;
        for (size_t c = 0; c < classes; c++) {
            left[c] = fraction_of(pool, c, it->guaranteed[c]) + it->extra * it->shape[c];
            it->fair = FS_MAX(it->fair, left[c]);
        }
        if (it->first_child)
            divide(pool, it, left, it->most + fs_part_in(pool, it->guaranteed));
    }
}

/* What the windows that are open keep from the pool's groups. */
static void take_off_booked(const fs_pool *pool, int64_t *room)
{
    const fs_cloud *cloud = pool->cloud;
    for (const fs_booking_state *it = cloud->bookings; it < cloud->bookings + cloud->booking_count;
         it++) {
        if (!it->is_open || it->is_released)
            continue;
        if (it->pool == pool)
            fs_amounts_add(&it->size, -it->facts->count, room);
        for (size_t i = 0; !it->facts->group && it->hosts && i < it->hosts->count; i++) {
            const fs_host *host = &cloud->hosts[it->hosts->hosts[i]];
            for (size_t c = 0; host->pool == pool && host->facts->up && c < cloud->classes; c++)
                room[c] -= FS_MAX(host->capacity[c] - host->used[c], 0);
        }
    }
}

size_t fs_shares_find(fs_pool *pool)
{
    size_t classes = pool->cloud->classes;
    list_guarantees(pool);
    fs_share *root = pool->share;
    if (!root)
        return 0;
    size_t visited = gather(pool, root);
    int64_t amounts[FS_MAX_CLASSES];
    double room[FS_MAX_CLASSES] = {0};
    for (size_t c = 0; c < classes; c++)
        amounts[c] = pool->capacity[c] - root->idle[c];
    take_off_booked(pool, amounts);
    for (size_t c = 0; c < classes; c++)
        room[c] = fraction_of(pool, c, amounts[c]);
    divide(pool, root, room, 1);
    return visited;
}
