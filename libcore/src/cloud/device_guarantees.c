#include "cloud/device_guarantees.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"
#include "cloud/guarantee_sizes.h"

#include <string.h>

static const char *const HOST_CLASSES[FS_HOST_CLASSES] = {"VCPU", "PCPU", "MEMORY_MB"};

static bool is_host_class(const char *name)
{
    for (size_t i = 0; i < FS_HOST_CLASSES; i++)
        if (!strcmp(name, HOST_CLASSES[i]))
            return true;
    return false;
}

bool fs_class_is_device(const char *name)
{
    return !is_host_class(name) && strcmp(name, "DISK_GB") != 0;
}

const char *fs_device_without_cores(const fs_group_settings *settings)
{
    const char *device = NULL;
    for (size_t i = 0; i < settings->guarantee.count; i++) {
        const fs_quantity *item = &settings->guarantee.items[i];
        if (is_host_class(item->name))
            return NULL;
        if (!device && item->value && fs_class_is_device(item->name))
            device = item->name;
    }
    return device;
}

/* "*" names no group, and counts as usable. */
static bool is_usable(const fs_pool *pool, const fs_group_settings *settings)
{
    const fs_policy *policy = pool->cloud->policy;
    const fs_group *group = FS_FIND(policy->groups, policy->group_count, settings->name);
    return !group || fs_guarantee_usability(pool, group, settings) == FS_USABLE;
}

static fs_per_device most_per_device(const fs_pool *pool, size_t device, size_t class)
{
    fs_per_device most = {class, 0, 1};
    for (size_t i = 0; i < pool->policy->term_count; i++) {
        const fs_group_settings *settings = &pool->policy->settings[i];
        fs_wide devices = fs_guarantee_stated(pool, settings, device);
        fs_wide amount = devices > 0 ? fs_guarantee_stated(pool, settings, class) : 0;
        amount = FS_MIN(amount, pool->capacity[class]);
        if (amount > 0 && amount * most.devices > most.amount * devices &&
            is_usable(pool, settings))
            most = (fs_per_device){class, (int64_t)amount, (int64_t)devices};
    }
    return most;
}

/* "*" stands for any number of projects. */
static int64_t count_with_needs(const fs_pool *pool, const fs_device *device)
{
    int64_t count = 0;
    for (size_t i = 0; i < pool->policy->term_count; i++) {
        const fs_group_settings *settings = &pool->policy->settings[i];
        int64_t all = pool->capacity[device->class];
        int64_t devices = (int64_t)FS_MIN(fs_guarantee_stated(pool, settings, device->class), all);
        bool has_needs = false;
        for (size_t k = 0; k < device->need_count; k++)
            has_needs |= fs_guarantee_stated(pool, settings, device->needs[k].class) > 0;
        if (devices > 0 && has_needs && is_usable(pool, settings))
            count = FS_MIN(strcmp(settings->name, "*") != 0 ? count + devices : all, all);
    }
    return count;
}

static bool list_hosts(const fs_pool *pool, fs_device *device)
{
    device->hosts = FS_NEW(pool->cloud->arena, const fs_host *, pool->own.count);
    for (size_t place = 0; device->hosts && place < pool->own.count; place++) {
        const fs_host *host = &pool->cloud->hosts[pool->own.hosts[place]];
        if (host->capacity[device->class] && host->facts->up)
            device->hosts[device->host_count++] = host;
    }
    device->losses = FS_NEW(pool->cloud->arena, fs_device_loss, device->host_count);
    return device->hosts && device->losses;
}

bool fs_device_guarantees_find(fs_pool *pool)
{
    if (!pool->policy->has_guarantees)
        return true;
    const fs_cloud *cloud = pool->cloud;
    const fs_classes *classes = &cloud->snapshot->classes;
    pool->devices = FS_NEW(cloud->arena, fs_device, cloud->policy->classes.count);
    if (!pool->devices)
        return false;
    for (size_t c = 0; c < cloud->policy->classes.count; c++) {
        fs_device device = {.class = c};
        for (size_t i = 0; i < FS_HOST_CLASSES && fs_class_is_device(classes->names[c]); i++) {
            size_t class = fs_class_find(classes, HOST_CLASSES[i]);
            if (class == classes->count)
                continue;
            device.needs[device.need_count] = most_per_device(pool, c, class);
            device.need_count += device.needs[device.need_count].amount > 0;
        }
        if (!device.need_count)
            continue;
        device.with_needs = count_with_needs(pool, &device);
        if (!list_hosts(pool, &device))
            return false;
        pool->devices[pool->device_count++] = device;
    }
    return true;
}

int64_t fs_device_guarantees_keep(const fs_host *host, const fs_run *run, size_t class)
{
    const fs_pool *pool = host->pool;
    fs_wide kept = 0;
    if (!run->owner)
        return 0;
    for (const fs_device *it = pool->devices; it < pool->devices + pool->device_count; it++) {
        int64_t asked = fs_amounts_get(&run->spec->resources, it->class) * FS_MAX(run->unplaced, 1);
        if (asked && !fs_committed_growth(pool->usages[run->owner->group], NULL, FS_UNLENT,
                                          it->class, asked))
            return 0;
        int64_t idle = pool->committed[FS_UNLENT][it->class] - pool->used[it->class];
        idle = FS_MIN(idle, FS_MIN(it->with_needs, host->capacity[it->class]));
        for (const fs_per_device *need = it->needs; need < it->needs + it->need_count; need++)
            if (need->class == class)
                kept = FS_MAX(kept,
                              ((fs_wide)idle * need->amount + need->devices - 1) / need->devices);
    }
    return (int64_t)FS_MIN(kept, pool->committed[FS_UNLENT][class] - pool->used[class]);
}
