/* report/spans.c writes what this reads, and describes it. */
#include "snapshot/read_spans.h"

#include "base/sorted.h"
#include "policy/read_bookings.h"

#include <math.h>
#include <stdlib.h>

static bool read_known_hosts(const fs_snapshot *snapshot, const fs_node *node, fs_host_set *set)
{
    fs_names names = {0};
    if (!fs_node_names(node, &names))
        return false;
    set->hosts = FS_NEW(node->arena, size_t, names.count);
    for (size_t i = 0; set->hosts && i < names.count; i++) {
        const fs_host_facts *host = FS_FIND(snapshot->hosts, snapshot->host_count, names.items[i]);
        if (host)
            set->hosts[set->count++] = (size_t)(host - snapshot->hosts);
    }
    return set->hosts != NULL;
}

static bool read_known_pool(const fs_policy *policy, const fs_node *node,
                            const fs_pool_policy **out)
{
    const char *name = NULL;
    bool ok = fs_node_name(node, &name);
    *out = ok && name ? FS_FIND(policy->pools, policy->pool_count, name) : NULL;
    return ok;
}

static bool read_known_request(const fs_snapshot *snapshot, const fs_node *node,
                               const fs_request **out)
{
    const char *id = "";
    bool ok = fs_node_required_name(node, &id);
    *out = ok ? FS_FIND(snapshot->requests, snapshot->request_count, id) : NULL;
    return ok;
}

/* A time on a clock that shows `now`, as seconds from now. */
static bool read_moment(const fs_node *node, double now, double *out)
{
    double time = INFINITY;
    bool ok = fs_node_number(node, -4 * FS_MAX_AMOUNT, 4 * FS_MAX_AMOUNT, &time);
    *out = time - now;
    return ok;
}

static bool read_name_or_null(const fs_node *node, const char **out)
{
    return json_is_null(node->json) || fs_node_name(node, out);
}

/* A server that names no user has the user "". */
static bool read_user(const fs_node *node, const char **out)
{
    *out = json_string_value(node->json);
    return (*out && !**out) || fs_node_name(node, out);
}

/* `count` numbers of a list from `first` on. Those that it lacks are 0. */
static int64_t *read_numbers(const fs_node *list, size_t first, size_t count)
{
    int64_t *numbers = fs_node_list(list) ? FS_NEW(list->arena, int64_t, count) : NULL;
    for (size_t i = 0; numbers && i < count; i++)
        if (!fs_node_whole(FS_AT(list, first + i), 0, FS_MAX_AMOUNT, &numbers[i]))
            return NULL;
    return numbers;
}

static int compare_host_spans(const void *left, const void *right)
{
    return FS_ORDER(((const fs_host_span_facts *)left)->host,
                    ((const fs_host_span_facts *)right)->host);
}

static bool read_host_spans(const fs_snapshot *snapshot, const fs_node *node, size_t items,
                            fs_room_facts *room)
{
    room->hosts = node->json;
    room->host_spans = FS_NEW(node->arena, fs_host_span_facts, json_object_size(node->json));
    if (!room->host_spans || !fs_node_map(node))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (node->json, name, value) {
        const fs_host_facts *host = FS_FIND(snapshot->hosts, snapshot->host_count, name);
        if (!host)
            continue;
        int64_t *numbers =
            read_numbers(&(fs_node){value, node, name, 0, node->arena}, 0, 1 + 2 * items);
        if (!numbers)
            return false;
        room->host_spans[room->host_span_count++] = (fs_host_span_facts){
            (size_t)(host - snapshot->hosts), FS_MIN(numbers[0], FS_MAX_WAITING_SERVERS),
            numbers + 1, numbers + 1 + items};
    }
    qsort(room->host_spans, room->host_span_count, sizeof *room->host_spans, compare_host_spans);
    return true;
}

static bool read_room(const fs_snapshot *snapshot, const fs_node *node, size_t items, double now,
                      fs_room_facts *room)
{
    const fs_node *total = FS_KEY(node, "total");
    if (!fs_node_record(node, "each, from, until, clears_from, open, hosts, total, group, "
                              "scope, scope_user, pool") ||
        !fs_node_name(FS_KEY(node, "scope"), &room->scope) ||
        !read_user(FS_KEY(node, "scope_user"), &room->scope_user) ||
        !fs_node_name(FS_KEY(node, "group"), &room->group) ||
        !read_moment(FS_KEY(node, "from"), now, &room->from) ||
        !read_moment(FS_KEY(node, "until"), now, &room->until) ||
        !read_moment(FS_KEY(node, "clears_from"), now, &room->clears_from) ||
        !fs_node_flag(FS_KEY(node, "open"), &room->is_open) ||
        !read_host_spans(snapshot, FS_KEY(node, "hosts"), items, room))
        return false;
    room->spare = total->json ? read_numbers(total, 0, 2 * items) : NULL;
    return room->spare || !total->json;
}

static bool read_waits(const fs_node *node, fs_reservation_facts *it)
{
    double written_at = 0;
    it->owner.user = "";
    bool ok =
        fs_node_record(node,
                       "place, promoted, reclaims, gained, turn, at, idle, idled, project, user, "
                       "gives_up") &&
        fs_node_whole(FS_KEY(node, "place"), 0, FS_MAX_AMOUNT, &it->place) &&
        fs_node_flag(FS_KEY(node, "promoted"), &it->is_promoted) &&
        fs_node_flag(FS_KEY(node, "reclaims"), &it->reclaims) &&
        fs_node_number(FS_KEY(node, "gained"), -FS_MAX_AMOUNT, FS_MAX_AMOUNT, &it->gained_at) &&
        fs_node_number(FS_KEY(node, "turn"), 0, FS_MAX_AMOUNT, &it->turn) &&
        fs_node_number(FS_KEY(node, "at"), 0, FS_MAX_AMOUNT, &written_at) &&
        fs_node_number(FS_KEY(node, "idle"), 0, FS_MAX_AMOUNT, &it->idle) &&
        fs_node_number(FS_KEY(node, "idled"), 0, FS_MAX_AMOUNT, &it->idled) &&
        fs_node_name(FS_KEY(node, "project"), &it->owner.project) &&
        fs_node_name(FS_KEY(node, "user"), &it->owner.user) &&
        read_moment(FS_KEY(node, "gives_up"), it->age, &it->gives_up_at);
    it->gained_at -= it->age;
    it->idled = fmin(it->idled + it->idle * fmax(it->age - written_at, 0), FS_MAX_AMOUNT);
    it->idle = node->json ? it->idle : -1;
    return ok;
}

static bool read_reservation(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node,
                             double older_by, fs_reservation_facts *it)
{
    const fs_node *room = FS_KEY(node, "room");
    if (!fs_node_number(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &it->age))
        return false;
    it->age += older_by;
    return fs_node_record(
               node, "for, hosts, age, tried, had_turn, pool, starts_in, binds, room, waits") &&
           read_known_request(snapshot, FS_KEY(node, "for"), &it->request) &&
           read_known_pool(policy, FS_KEY(node, "pool"), &it->pool) &&
           fs_node_required(FS_KEY(node, "hosts")) &&
           read_known_hosts(snapshot, FS_KEY(node, "hosts"), &it->hosts) &&
           read_known_hosts(snapshot, FS_KEY(node, "tried"), &it->tried) &&
           fs_node_names(FS_KEY(node, "had_turn"), &it->had_turn) &&
           fs_snapshot_amounts(snapshot, FS_KEY(room, "each"), 0, &it->size) &&
           read_waits(FS_KEY(node, "waits"), it) &&
           read_room(snapshot, room, it->size.count, it->age, &it->room);
}

/* By their places and then the oldest first, whatever the order of the list. */
static int compare_reservations(const void *left, const void *right)
{
    const fs_reservation_facts *a = left;
    const fs_reservation_facts *b = right;
    if (a->place != b->place)
        return FS_ORDER(a->place, b->place);
    if (a->age != b->age)
        return FS_ORDER(b->age, a->age);
    if (a->request != b->request)
        return FS_ORDER((uintptr_t)a->request, (uintptr_t)b->request);
    return FS_ORDER(a->hosts.count ? a->hosts.hosts[0] : 0, b->hosts.count ? b->hosts.hosts[0] : 0);
}

static bool read_reservations(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *root)
{
    const fs_node *carried = FS_KEY(root, "carried");
    const fs_node *shown = FS_KEY(root, "reservations");
    const fs_node *of_users = FS_KEY(carried, "reservations");
    size_t first = json_array_size(shown->json);
    size_t count = snapshot->reservation_count = first + json_array_size(of_users->json);
    double age = 0;
    snapshot->reservations = FS_NEW(root->arena, fs_reservation_facts, count);
    if (!snapshot->reservations || !fs_node_list(shown) || !fs_node_list(of_users) ||
        !fs_node_number(FS_KEY(carried, "age"), 0, FS_MAX_AMOUNT, &age))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_reservation(snapshot, policy,
                              i < first ? FS_AT(shown, i) : FS_AT(of_users, i - first),
                              i < first ? 0 : age, &snapshot->reservations[i]))
            return false;
    qsort(snapshot->reservations, count, sizeof *snapshot->reservations, compare_reservations);
    return true;
}

static bool check_count(const fs_node *list, size_t most)
{
    return fs_node_list(list) && (json_array_size(list->json) <= most ||
                                  fs_node_fail(list, "more than the limit of %zu bookings", most));
}

static bool read_booking(fs_snapshot *snapshot, const fs_node *node, fs_booking *booking)
{
    return FS_POLICY_RECORD(node, FS_BOOKING_KEYS ", id, pool, user") &&
           fs_node_required_name(FS_KEY(node, "id"), &booking->id) &&
           fs_node_name(FS_KEY(node, "pool"), &booking->pool) &&
           fs_node_name(FS_KEY(node, "user"), &booking->user) &&
           fs_booking_read(node, &snapshot->zones, &snapshot->classes, booking) &&
           (!booking->group || fs_node_required(FS_KEY(node, "pool")));
}

static bool read_bookings(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *list)
{
    size_t count = json_array_size(list->json);
    if (!check_count(list, FS_MAX_BOOKINGS))
        return false;
    const char **ids = FS_NEW(list->arena, const char *, count + policy->booking_count);
    snapshot->bookings = FS_NEW(list->arena, fs_booking, count + 1);
    if (!ids || !snapshot->bookings)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!read_booking(snapshot, FS_AT(list, i), &snapshot->bookings[snapshot->booking_count++]))
            return false;
        ids[i] = snapshot->bookings[i].id;
    }
    for (size_t i = 0; i < policy->booking_count; i++)
        ids[count + i] = policy->bookings[i].id;
    const char *twice = FS_SORT(ids, count + policy->booking_count);
    return !twice || fs_node_fail(list, "\"%s\" is listed twice", twice);
}

static bool read_extras(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *list,
                        fs_booked_facts *it)
{
    it->extra_count = json_array_size(list->json);
    it->extras = FS_NEW(list->arena, fs_room_facts, it->extra_count);
    if (!it->extras || !fs_node_list(list))
        return false;
    for (size_t i = 0; i < it->extra_count; i++) {
        const fs_node *node = FS_AT(list, i);
        fs_room_facts *room = &it->extras[i];
        if (!read_known_pool(policy, FS_KEY(node, "pool"), &room->pool) ||
            !fs_snapshot_amounts(snapshot, FS_KEY(node, "each"), 0, &room->size) ||
            !read_room(snapshot, node, it->booking.resources.count + room->size.count,
                       snapshot->now, room))
            return false;
    }
    return true;
}

static bool read_one_booked(fs_snapshot *snapshot, const fs_node *node, fs_booked_facts *it)
{
    const fs_node *rooms = FS_KEY(node, "room");
    const fs_node *last_used = FS_KEY(node, "last_used");
    fs_booking *booking = &it->booking;
    int at_end = FS_SHELVE;
    booking->clear = FS_LEAVES;
    if (!fs_node_map(node) || !fs_node_required_name(FS_KEY(node, "id"), &booking->id) ||
        !read_name_or_null(FS_KEY(node, "pool"), &booking->pool) ||
        !read_name_or_null(FS_KEY(node, "group"), &booking->group) ||
        !read_name_or_null(FS_KEY(node, "user"), &booking->user) ||
        !fs_node_choice(FS_KEY(node, "at_end"), FS_AT_ENDS, &at_end) ||
        !fs_node_quantities(FS_KEY(node, "resources"), &snapshot->classes, &booking->resources) ||
        !fs_node_flag(FS_KEY(node, "in_use"), &it->is_in_use) ||
        !fs_node_flag(FS_KEY(node, "at_risk"), &it->is_at_risk) || !fs_node_list(rooms) ||
        !(json_is_null(last_used->json) ||
          fs_node_number(last_used, 0, FS_MAX_TIME, &it->last_used)))
        return false;
    booking->at_end = (fs_at_end)at_end;
    it->room_count = FS_MIN(json_array_size(rooms->json), FS_COUNT(it->rooms));
    for (size_t i = 0; i < it->room_count; i++)
        if (!read_room(snapshot, FS_AT(rooms, i), booking->resources.count, snapshot->now,
                       &it->rooms[i]))
            return false;
    return true;
}

static bool read_booked(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *list)
{
    if (!check_count(list, 2UL * FS_MAX_BOOKINGS))
        return false;
    snapshot->booked_count = json_array_size(list->json);
    snapshot->booked = FS_NEW(list->arena, fs_booked_facts, snapshot->booked_count);
    if (!snapshot->booked)
        return false;
    for (size_t i = 0; i < snapshot->booked_count; i++)
        if (!read_one_booked(snapshot, FS_AT(list, i), &snapshot->booked[i]) ||
            !read_extras(snapshot, policy, FS_KEY(FS_AT(list, i), "more_room"),
                         &snapshot->booked[i]))
            return false;
    const char *twice = FS_SORT(snapshot->booked, snapshot->booked_count);
    return !twice || fs_node_fail(list, "\"%s\" is listed twice", twice);
}

static bool read_saving(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node,
                        double age, fs_saving_facts *it)
{
    int under = 0;
    it->group = it->user = "";
    it->is_reserved = FS_KEY(node, "reserved_from")->json != NULL;
    bool ok =
        fs_node_record(node, "for, pool, under, group, user, resources, cost, reserved_from") &&
        read_known_request(snapshot, FS_KEY(node, "for"), &it->request) &&
        read_known_pool(policy, FS_KEY(node, "pool"), &it->pool) &&
        fs_node_choice(FS_KEY(node, "under"), FS_SAVED_UNDER, &under) &&
        fs_node_name(FS_KEY(node, "group"), &it->group) &&
        fs_node_name(FS_KEY(node, "user"), &it->user) &&
        fs_snapshot_amounts(snapshot, FS_KEY(node, "resources"), 0, &it->resources) &&
        fs_node_millionths(FS_KEY(node, "cost"), 0, FS_MAX_CREDITS, &it->cost) &&
        read_moment(FS_KEY(node, "reserved_from"), age, &it->from);
    it->under = (fs_saved_under)under;
    return ok;
}

static bool read_carried(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node)
{
    const fs_node *list = FS_KEY(node, "held_back");
    const fs_node *rests = FS_KEY(node, "rests");
    double age = 0;
    snapshot->has_move_hosts = json_array_size(json_object_get(node->json, "move_hosts")) > 0;
    snapshot->saving_count = json_array_size(list->json);
    snapshot->savings = FS_NEW(node->arena, fs_saving_facts, snapshot->saving_count);
    snapshot->rests_for = FS_NEW(node->arena, double, policy->pool_count);
    snapshot->emptied_for = FS_NEW(node->arena, double, policy->pool_count);
    const fs_node *emptied = FS_KEY(node, "emptied");
    if (node->arena->failed ||
        !fs_node_record(node, "age, held_back, rests, emptied, reservations, move_hosts") ||
        !read_known_hosts(snapshot, FS_KEY(node, "move_hosts"), &snapshot->move_hosts) ||
        !fs_node_list(list) || !fs_node_map(rests) || !fs_node_map(emptied) ||
        !fs_node_number(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &age))
        return false;
    for (size_t i = 0; i < snapshot->saving_count; i++)
        if (!read_saving(snapshot, policy, FS_AT(list, i), age, &snapshot->savings[i]))
            return false;
    for (size_t p = 0; p < policy->pool_count; p++) {
        if (!fs_node_number(FS_KEY(rests, policy->pools[p].name), 0, FS_MAX_AMOUNT,
                            &snapshot->rests_for[p]) ||
            !read_moment(FS_KEY(emptied, policy->pools[p].name), -age, &snapshot->emptied_for[p]))
            return false;
        snapshot->emptied_for[p] *= -1; /* it is written as seconds ago */
        snapshot->rests_for[p] -= age;
    }
    return true;
}

bool fs_snapshot_read_spans(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *root)
{
    return fs_zones_read(FS_KEY(root, "time_zones"), &snapshot->zones) &&
           read_bookings(snapshot, policy, FS_KEY(root, "bookings")) &&
           read_booked(snapshot, policy, FS_KEY(root, "booked")) &&
           read_reservations(snapshot, policy, root) &&
           read_carried(snapshot, policy, FS_KEY(root, "carried"));
}
