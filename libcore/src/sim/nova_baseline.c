/* Each weigher scores a host by what it has free, as a fraction of the most that any host with room
 * has free. Of equal hosts the first wins. */
#include "sim/nova_baseline.h"

#include "base/sorted.h"
#include "hosts/place.h"

static const char *const WEIGHED[] = {"MEMORY_MB", "VCPU", "DISK_GB"};
#define WEIGHERS FS_COUNT(WEIGHED)

static double free_on(const fs_host *host, size_t class)
{
    bool is_known = class < host->pool->cloud->classes;
    return is_known ? (double)FS_MAX(host->capacity[class] - host->used[class], 0) : 0;
}

static fs_host *heaviest_host(const fs_pool *pool, const fs_request_state *request,
                              double multiplier, fs_host **passed)
{
    const fs_cloud *cloud = pool->cloud;
    size_t classes[WEIGHERS];
    double most[WEIGHERS] = {0};
    for (size_t w = 0; w < WEIGHERS; w++)
        classes[w] = fs_class_find(&cloud->snapshot->classes, WEIGHED[w]);
    size_t count = 0;
    for (size_t i = 0; i < pool->own.count; i++) {
        fs_host *host = &cloud->hosts[pool->own.hosts[i]];
        if (!fs_host_slots(host, request, FS_NOW))
            continue;
        passed[count++] = host;
        for (size_t w = 0; w < WEIGHERS; w++)
            most[w] = FS_MAX(most[w], free_on(host, classes[w]));
    }
    fs_host *best = NULL;
    double best_weight = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = 0;
        for (size_t w = 0; w < WEIGHERS; w++)
            weight += most[w] > 0 ? multiplier * free_on(passed[i], classes[w]) / most[w] : 0;
        if (!best || weight > best_weight) {
            best = passed[i];
            best_weight = weight;
        }
    }
    return best;
}

bool fs_nova_baseline_place(fs_pool *pool, fs_request_state *request, double multiplier,
                            fs_host **scratch)
{
    while (request->missing)
        if (!fs_host_take(heaviest_host(pool, request, multiplier, scratch), request))
            return false;
    return true;
}
