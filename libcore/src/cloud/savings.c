#include "cloud/savings.h"

#include "base/sorted.h"
#include "cloud/spans.h"
#include "cloud/terms.h"

bool fs_saving_add(fs_cloud *cloud, const fs_saving *saving)
{
    fs_saving *copy =
        cloud->spare_savings ? cloud->spare_savings : FS_NEW(cloud->arena, fs_saving, 1);
    if (!copy)
        return false;
    cloud->spare_savings = copy->next_in_cloud;
    *copy = *saving;
    copy->next_in_list = *saving->list;
    copy->next_in_cloud = cloud->savings;
    *saving->list = cloud->savings = copy;
    if (saving->request)
        saving->request->has_savings = true;
    return true;
}

void fs_saving_remove(fs_cloud *cloud, fs_saving **link)
{
    fs_saving *saving = *link;
    fs_saving **in_list = saving->list;
    while (*in_list != saving)
        in_list = &(*in_list)->next_in_list;
    *in_list = saving->next_in_list;
    *link = saving->next_in_cloud;
    saving->next_in_cloud = cloud->spare_savings;
    cloud->spare_savings = saving;
}

int fs_compare_waits(const fs_request_state *a, const fs_request_state *b)
{
    if (a->facts->promoted != b->facts->promoted)
        return a->facts->promoted ? -1 : 1;
    int order = FS_ORDER(a->since, b->since);
    return order ? order : FS_ORDER(a->number, b->number);
}

/* Room that victims are making is promised already, and is older than any saving. */
static bool holds_back(const fs_saving *saving, const fs_pool *pool,
                       const fs_request_state *request)
{
    if (saving->request == request || fs_binds_all(request->reservation) || request->booking ||
        request->stage == FS_PREEMPTING)
        return false;
    if (saving->is_reserved)
        return fs_request_leaves_at(pool, request) > saving->from;
    return !saving->request || fs_compare_waits(saving->request, request) < 0;
}

fs_wide fs_saved_from(const fs_saving *list, const fs_pool *pool, const fs_request_state *request,
                      size_t class)
{
    fs_wide saved = 0;
    for (const fs_saving *it = list; it; it = it->next_in_list)
        if (holds_back(it, pool, request))
            saved += class == FS_ABSENT ? it->cost
                                        : (fs_wide)fs_amounts_get(it->resources, class) * it->count;
    return saved;
}
