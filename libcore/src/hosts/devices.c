/* A free device is usable if its host also has the cores and memory that the guarantees give each
 * device. A placement must leave as many usable devices as the guarantees have idle. No host is set
 * aside: any hosts with the device will do. */
#include "hosts/devices.h"

#include "base/caches.h"
#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/device_guarantees.h"
#include "cloud/guarantee.h"
#include "cloud/moves.h"
#include "cloud/server_groups.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"
#include "hosts/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* More than a cloud has flavors, so that few share an entry. */
#define REFUSALS 256

/* A request that had too few slots beside the devices, and the state of the pool at that time. */
typedef struct fs_device_refusal {
    struct refused {
        fs_request_state request;
        fs_request facts;
    } * copy; /* a request may be asked about again with another term or count */
    size_t version;
    fs_view first_view;
} fs_device_refusal;

/* What the guarantees of one device class still need once the request has started. */
typedef struct {
    const fs_device *device;
    int64_t idle_before, idle; /* devices */
    int64_t
        amounts[FS_HOST_CLASSES]; /* for all the idle devices, per item of the device's `needs` */
} idle_devices;

static int64_t asked(const fs_request_state *request, size_t class)
{
    return fs_amounts_get(&request->facts->spec.resources, class) * request->facts->count;
}

static int64_t growth(const fs_pool *pool, const fs_request_state *request, fs_view view,
                      size_t class)
{
    return fs_committed_growth(pool->usages[request->owner->group], NULL, view, class,
                               asked(request, class));
}

static int64_t idle_after(const fs_pool *pool, const fs_request_state *request, fs_view view,
                          size_t class)
{
    return pool->committed[view][class] + growth(pool, request, view, class) - pool->used[class] -
           asked(request, class);
}

/* Returns whether anything is to be kept from the request. Nothing is if the device and its cores
 * and memory all come out of the request's own guarantee. */
static bool find_idle(const fs_pool *pool, const fs_request_state *request, const fs_device *device,
                      fs_view view, idle_devices *out)
{
    size_t class = device->class;
    int64_t after = idle_after(pool, request, view, class);
    *out = (idle_devices){
        device, FS_MIN(pool->committed[view][class] - pool->used[class], device->with_needs),
        .idle = FS_MIN(after, device->with_needs)};
    bool is_own = asked(request, class) && !growth(pool, request, view, class);
    bool needs_room = false;
    for (size_t i = 0; out->idle > 0 && i < device->need_count; i++) {
        const fs_per_device *need = &device->needs[i];
        fs_wide amount = ((fs_wide)out->idle * need->amount + need->devices - 1) / need->devices;
        int64_t idle = idle_after(pool, request, view, need->class);
        out->amounts[i] = (int64_t)FS_MIN(amount, idle);
        needs_room |= out->amounts[i] > 0;
        is_own &= !growth(pool, request, view, need->class);
    }
    return needs_room && !is_own;
}

/* The host's free devices that have their cores and memory, after it takes `servers` more. A host
 * that is smaller than one device's part serves one device when it is free. */
static int64_t usable(const idle_devices *idle, const fs_host *host, const fs_amounts *resources,
                      int64_t servers, bool if_empty)
{
    size_t class = idle->device->class;
    int64_t count = host->capacity[class] - (if_empty ? 0 : host->used[class]) -
                    servers * fs_amounts_get(resources, class);
    for (size_t i = 0; count > 0 && i < idle->device->need_count; i++) {
        class = idle->device->needs[i].class;
        if (idle->amounts[i] <= 0 || !host->capacity[class])
            continue;
        int64_t used =
            (if_empty ? 0 : host->used[class]) + servers * fs_amounts_get(resources, class);
        fs_wide served = (fs_wide)(host->capacity[class] - used) * idle->idle / idle->amounts[i];
        count = (int64_t)FS_MIN(count, FS_MAX(served, !used));
    }
    return FS_MAX(count, 0);
}

/* The most servers, up to `slots`, that leave `least` usable devices on the host. */
static int64_t most_servers(const idle_devices *idle, const fs_host *host,
                            const fs_amounts *resources, int64_t slots, int64_t least,
                            bool if_empty)
{
    int64_t low = 0;
    while (low < slots) {
        int64_t middle = slots - (slots - low) / 2;
        if (usable(idle, host, resources, middle, if_empty) >= least)
            low = middle;
        else
            slots = middle - 1;
    }
    return low;
}

static bool fits_in_host_order(const fs_pool *pool, const fs_request_state *request,
                               const idle_devices *idle, int64_t spare, const int64_t *slots)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    int64_t missing = request->missing;
    for (size_t place = 0; place < pool->own.count; place++)
        missing -= slots[place];
    for (size_t i = 0; i < idle->device->host_count && missing <= 0; i++) {
        const fs_host *host = idle->device->hosts[i];
        int64_t all = FS_MIN(slots[host->place], fs_host_room(host, resources, FS_NOW));
        int64_t before = usable(idle, host, resources, 0, false);
        int64_t servers = most_servers(idle, host, resources, all, before - spare, false);
        missing += slots[host->place] - servers;
        spare -= before - usable(idle, host, resources, servers, false);
    }
    return missing <= 0;
}

static int compare_losses(const void *left, const void *right)
{
    const fs_device_loss *a = left;
    const fs_device_loss *b = right;
    int order = FS_ORDER((fs_wide)a->lost * b->servers, (fs_wide)b->lost * a->servers);
    return order ? order : FS_ORDER(a->host->place, b->host->place);
}

/* The device's hosts, first those where a server makes the fewest devices unusable. */
static const fs_device_loss *sort_by_loss(const idle_devices *idle, const fs_amounts *resources,
                                          const int64_t *slots)
{
    const fs_device *device = idle->device;
    for (size_t i = 0; i < device->host_count; i++) {
        const fs_host *host = device->hosts[i];
        int64_t all = FS_MIN(slots[host->place], fs_host_room(host, resources, FS_NOW));
        int64_t before = usable(idle, host, resources, 0, false);
        int64_t harmless = most_servers(idle, host, resources, all, before, false);
        device->losses[i] = (fs_device_loss){
            host, before - usable(idle, host, resources, all, false), FS_MAX(all - harmless, 1)};
    }
    qsort(device->losses, device->host_count, sizeof *device->losses, compare_losses);
    return device->losses;
}

/* The request may make as many devices unusable as the guarantees can spare. If too few are usable
 * already, room that comes free beside a free device is saved up. The servers of a multi-create
 * share what can be spared, in the order of the hosts. If that leaves them too few slots, the hosts
 * where they cost the fewest devices come first. */
static void narrow(const fs_pool *pool, const fs_request_state *request, const idle_devices *idle,
                   fs_when when, int64_t *slots)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    const fs_device *device = idle->device;
    int64_t total = 0;
    for (size_t i = 0; i < device->host_count; i++)
        total += usable(idle, device->hosts[i], resources, 0, false);
    int64_t spare = FS_MAX(total, idle->idle_before) - idle->idle;
    bool saves_up = total < idle->idle && !spare;
    bool is_on_one_host =
        request->missing == 1 || (fs_server_group_is_strict(request->server_group) &&
                                  fs_server_group_affinity(request->server_group) > 0);
    bool shares_spare = !is_on_one_host && when != FS_EVER && !saves_up;
    const fs_device_loss *sorted = NULL;
    if (shares_spare && spare && !fits_in_host_order(pool, request, idle, spare, slots))
        sorted = sort_by_loss(idle, resources, slots);
    for (size_t i = 0; i < device->host_count; i++) {
        const fs_host *host = sorted ? sorted[i].host : device->hosts[i];
        size_t place = host->place;
        if (!slots[place])
            continue;
        size_t class = device->class;
        int64_t before = saves_up ? host->capacity[class] - host->used[class]
                                  : usable(idle, host, resources, 0, false);
        /* Nova's word is about room, and says nothing of what is beside the devices. */
        int64_t room = when == FS_OFFERED ? fs_host_room(host, resources, FS_NOW) : slots[place];
        slots[place] = most_servers(idle, host, resources, FS_MIN(room, slots[place]),
                                    before - spare, when == FS_EVER);
        if (is_on_one_host && slots[place] < request->missing)
            slots[place] = 0;
        else if (shares_spare)
            spare -= before - usable(idle, host, resources, slots[place], false);
    }
}

static bool is_same(const idle_devices *a, const idle_devices *b)
{
    return a->idle == b->idle && a->idle_before == b->idle_before &&
           !memcmp(a->amounts, b->amounts, sizeof a->amounts);
}

bool fs_devices_restrict(const fs_pool *pool, const fs_request_state *request)
{
    idle_devices idle;
    for (size_t i = 0; !request->booking && i < pool->device_count; i++)
        for (fs_view view = pool->first_view; view < FS_VIEWS; view++)
            if (find_idle(pool, request, &pool->devices[i], view, &idle))
                return true;
    return false;
}

bool fs_devices_on(const fs_host *host)
{
    for (size_t i = 0; i < host->pool->device_count; i++)
        if (host->capacity[host->pool->devices[i].class] && host->facts->up)
            return true;
    return false;
}

/* The slots that the hosts have if no device is guaranteed. */
static void count_slots(fs_pool *pool, const fs_request_state *request, fs_when when, bool is_trial,
                        int64_t *slots)
{
    memset(slots, 0, pool->own.count * sizeof *slots);
    fs_server_group_load_counts(request->server_group);
    fs_host_scan scan = fs_scan_begin(pool, request, when < FS_OFFERED && !is_trial);
    for (const fs_host *host; (host = fs_scan_next(&scan));)
        slots[host->place] = fs_host_slots(host, request, when);
    pool->cloud->effort += (int64_t)pool->own.count / 64;
}

/* NULL for lack of memory. */
static const fs_device_search *search_in(const fs_pool *pool)
{
    fs_host_search *search = fs_host_search_of(pool->cloud);
    fs_device_search *it = search ? &search->devices[pool->index] : NULL;
    if (it && !it->slots) {
        it->slots = FS_NEW(pool->cloud->arena, int64_t, pool->own.count);
        it->later_slots = FS_NEW(pool->cloud->arena, int64_t, pool->own.count);
        it->refusals = FS_NEW(pool->cloud->arena, fs_device_refusal, REFUSALS);
    }
    return it && it->slots && it->later_slots && it->refusals ? it : NULL;
}

static int64_t *find_slots(fs_pool *pool, const fs_request_state *request, fs_when when,
                           bool is_trial)
{
    bool is_restricted = !pool->cloud->is_partial && fs_devices_restrict(pool, request);
    const fs_device_search *search = is_restricted ? search_in(pool) : NULL;
    if (!search)
        return NULL;
    int64_t *slots = is_trial && when == FS_UNHELD ? search->later_slots : search->slots;
    count_slots(pool, request, when, is_trial, slots);
    for (size_t i = 0; i < pool->device_count; i++) {
        idle_devices idle;
        idle_devices done = {0};
        for (fs_view view = pool->first_view; view < FS_VIEWS; view++)
            if (find_idle(pool, request, &pool->devices[i], view, &idle) &&
                !is_same(&idle, &done)) {
                narrow(pool, request, &idle, when, slots);
                done = idle;
            }
    }
    return slots;
}

int64_t *fs_devices_slots(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    return find_slots(pool, request, when, false);
}

/* Takes the servers that end by `time` out of the figures, from `slot` down the heap of ends, or
 * puts them back in the opposite order. */
static void charge_ended(const fs_pool *pool, size_t slot, double time, int64_t times)
{
    if (slot >= pool->ends.count || pool->ends.entries[slot].key > time)
        return;
    const fs_run *run = pool->ends.entries[slot].item;
    if (times < 0 && !run->is_taken)
        fs_run_try_charge(run, times);
    charge_ended(pool, 2 * slot + (times < 0 ? 1 : 2), time, times);
    charge_ended(pool, 2 * slot + (times < 0 ? 2 : 1), time, times);
    if (times > 0 && !run->is_taken)
        fs_run_try_charge(run, times);
    pool->cloud->effort++;
}

static void charge_vacated(const fs_pool *pool, double time, int64_t times)
{
    for (const fs_move *move = pool->cloud->moves; move; move = move->next)
        if (!move->awaits_room && move->stand_in->pool == pool && move->stand_in->end <= time)
            fs_run_try_charge(move->stand_in, times);
}

const int64_t *fs_devices_slots_at(fs_pool *pool, const fs_request_state *request, double time)
{
    if (!pool->device_count)
        return NULL;
    charge_ended(pool, 0, time, -1);
    charge_vacated(pool, time, -1);
    const int64_t *slots = find_slots(pool, request, FS_UNHELD, true);
    charge_vacated(pool, time, 1);
    charge_ended(pool, 0, time, 1);
    return slots;
}

bool fs_devices_leave_room(const fs_reservation *reservation, const fs_run *run, int64_t count)
{
    const fs_span *span = &reservation->span;
    fs_run_try_charge(run, count);
    const int64_t *slots = fs_devices_slots_at(span->pool, reservation->request, span->from);
    fs_run_try_charge(run, -count);
    for (const fs_host_span *it = span->host_spans; slots && it; it = it->next_of_span)
        if (slots[it->host->place] < it->servers)
            return false;
    return true;
}

bool fs_devices_leave_earlier_room(const fs_reservation *own)
{
    const fs_span *span = &own->span;
    fs_run run = fs_request_run(span->pool, own->request);
    for (const fs_host_span *held = span->host_spans; held; held = held->next_of_span) {
        run.host = held->host;
        for (const fs_host_span *it = fs_devices_on(run.host) ? run.host->host_spans : held;
             it != held; it = it->next_on_host)
            if (it->span->kind == FS_RESERVATION && !it->span->has_no_date &&
                it->span->from >= span->from && fs_span_binds(it->span, run.owner) &&
                fs_span_meets(it->span, &run) &&
                !fs_devices_leave_room((const fs_reservation *)it->span, &run, held->servers))
                return false;
    }
    return true;
}

double fs_devices_next_end(const fs_pool *pool, double time)
{
    double next = INFINITY;
    for (const fs_device *it = pool->devices; it < pool->devices + pool->device_count; it++)
        for (size_t i = 0; i < it->host_count; i++)
            for (const fs_run *run = it->hosts[i]->runs; run; run = run->next)
                next = run->end > time ? fmin(next, run->end) : next;
    return next;
}

/* Whether the guarantees keep the same from both requests, whichever groups they are of. */
static bool are_restricted_alike(const fs_pool *pool, const fs_request_state *a,
                                 const fs_request_state *b)
{
    for (size_t i = 0; i < pool->device_count; i++)
        for (fs_view view = pool->first_view; view < FS_VIEWS; view++) {
            idle_devices of_a;
            idle_devices of_b;
            bool restricts = find_idle(pool, a, &pool->devices[i], view, &of_a);
            if (restricts != find_idle(pool, b, &pool->devices[i], view, &of_b) ||
                (restricts && !is_same(&of_a, &of_b)))
                return false;
        }
    return true;
}

/* Where to remember a refusal for later requests of the same size and hosts. NULL if it depends on
 * a server group or a span. */
static fs_device_refusal *refusal_for(const fs_pool *pool, const fs_request_state *request)
{
    if (!FS_USES_CACHES || request->server_group || !fs_request_is_ordinary(request))
        return NULL;
    uint64_t hash =
        fs_amounts_hash(&request->facts->spec.resources, (uint64_t)request->facts->count);
    const fs_device_search *search = search_in(pool);
    return search ? &search->refusals[hash % REFUSALS] : NULL;
}

static bool are_held_alike(const fs_pool *pool, const fs_request_state *a,
                           const fs_request_state *b)
{
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        if (fs_span_binds(&it->span, a->owner) != fs_span_binds(&it->span, b->owner))
            return false;
    return !pool->host_span_count ||
           (fs_request_end(pool, a) == fs_request_end(pool, b) &&
            fs_request_leaves_at(pool, a) == fs_request_leaves_at(pool, b) &&
            a->facts->spec.preemptible == b->facts->spec.preemptible);
}

static void remember(const fs_pool *pool, const fs_request_state *request, fs_device_refusal *last)
{
    struct refused *copy = last->copy ? last->copy : FS_NEW(pool->cloud->arena, struct refused, 1);
    if (!copy)
        return;
    *copy = (struct refused){*request, *request->facts};
    copy->request.facts = &copy->facts;
    *last = (fs_device_refusal){copy, pool->version, pool->first_view};
}

static bool allow(fs_pool *pool, const fs_request_state *request, fs_when when, bool is_trial)
{
    fs_device_refusal *last =
        pool->device_count && when == FS_NOW ? refusal_for(pool, request) : NULL;
    if (last && last->copy && last->version == pool->version &&
        last->first_view == pool->first_view &&
        fs_requests_alike(&last->copy->facts, request->facts) &&
        are_held_alike(pool, &last->copy->request, request) &&
        are_restricted_alike(pool, &last->copy->request, request))
        return false;
    const int64_t *slots = find_slots(pool, request, when, is_trial);
    int64_t missing = slots ? request->missing : 0;
    for (size_t place = 0; place < pool->own.count && missing > 0; place++)
        missing -= slots[place];
    if (last && missing > 0)
        remember(pool, request, last);
    return missing <= 0;
}

bool fs_devices_allow(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    return allow(pool, request, when, false);
}

bool fs_devices_would_allow(fs_pool *pool, const fs_request_state *request)
{
    return allow(pool, request, FS_NOW, true);
}
