/* Keeps the cores and memory of an idle device guarantee on hosts that have the device. */
#ifndef FS_HOSTS_DEVICES_H
#define FS_HOSTS_DEVICES_H

#include "cloud/spans.h"
#include "hosts/room.h"

/* Whether such a guarantee restricts where the request may go. It looks at no host. */
bool fs_devices_restrict(const fs_pool *pool, const fs_request_state *request);

/* Whether the host has a device of a class that is guaranteed with cores or memory. */
bool fs_devices_on(const fs_host *host);

/* How many of the request's servers each host may take, by the host's place. NULL if the request is
 * not restricted. The next call for the pool overwrites the result. With FS_EVER, each host is
 * judged as if it alone were empty. */
int64_t *fs_devices_slots(fs_pool *pool, const fs_request_state *request, fs_when when);

/* The same once the servers that end by `time` have gone, whatever room is held. It has a result of
 * its own. */
const int64_t *fs_devices_slots_at(fs_pool *pool, const fs_request_state *request, double time);

/* Whether a reservation with a date could still have its hosts if so many more such servers ran. */
bool fs_devices_leave_room(const fs_reservation *reservation, const fs_run *run, int64_t count);

/* The same for the reservations that were made before this one, if it started on its hosts now. */
bool fs_devices_leave_earlier_room(const fs_reservation *own);

/* The first end after `time` on a host with such a device, or infinity. */
double fs_devices_next_end(const fs_pool *pool, double time);

/* Whether the slots of fs_devices_slots() are enough for the request. */
bool fs_devices_allow(fs_pool *pool, const fs_request_state *request, fs_when when);

/* The same during a trial, when the index of hosts is behind. */
bool fs_devices_would_allow(fs_pool *pool, const fs_request_state *request);

#endif
