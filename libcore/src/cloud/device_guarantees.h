/* The cores and memory that go with each guaranteed device, such as a GPU. */
#ifndef FS_CLOUD_DEVICE_GUARANTEES_H
#define FS_CLOUD_DEVICE_GUARANTEES_H

#include "cloud/cloud.h"

/* A device class is any but these three and DISK_GB. */
#define FS_HOST_CLASSES 3

/* The most of VCPU, PCPU or MEMORY_MB that any guarantee has per device, as a fraction. */
typedef struct {
    size_t class;
    int64_t amount, devices;
} fs_per_device;

/* A multi-create would make `lost` of the host's devices unusable, for `servers` more than it could
 * put there without any loss. */
typedef struct {
    const fs_host *host;
    int64_t lost, servers;
} fs_device_loss;

typedef struct fs_device {
    size_t class;
    int64_t with_needs; /* at most so many are guaranteed along with cores or memory */
    size_t need_count;
    fs_per_device needs[FS_HOST_CLASSES];
    size_t host_count;
    const fs_host **hosts;  /* that are up and have the device */
    fs_device_loss *losses; /* room for sorting those */
} fs_device;

bool fs_class_is_device(const char *name);

/* Lists the pool's `devices`, from its policy and capacity. Fails only for lack of memory. */
bool fs_device_guarantees_find(fs_pool *pool);

/* The most of a class that idle guarantees of devices could keep on the host from this server. They
 * keep nothing from a request whose devices are all guaranteed, or from a server with no owner. */
int64_t fs_device_guarantees_keep(const fs_host *host, const fs_run *run, size_t class);

/* The first device class of a guarantee that names no cores and no memory, or NULL. */
const char *fs_device_without_cores(const fs_group_settings *settings);

#endif
