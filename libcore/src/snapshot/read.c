#include "snapshot/read.h"

#include "base/sorted.h"
#include "snapshot/read_deficits.h"
#include "snapshot/read_grants.h"
#include "snapshot/read_history.h"
#include "snapshot/read_rows.h"
#include "snapshot/read_spans.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool check_unique(const fs_node *list, const char *twice)
{
    return !twice || fs_node_fail(list, "\"%s\" is listed twice", twice);
}

static bool read_host(fs_snapshot *snapshot, const fs_node *node, fs_host_facts *host)
{
    host->up = true;
    return fs_node_record(node, "name, aggregates, up, capacity, max_unit, used") &&
           fs_node_required_name(FS_KEY(node, "name"), &host->name) &&
           fs_node_names(FS_KEY(node, "aggregates"), &host->aggregates) &&
           fs_node_flag(FS_KEY(node, "up"), &host->up) &&
           fs_node_required(FS_KEY(node, "capacity")) &&
           fs_snapshot_amounts(snapshot, FS_KEY(node, "capacity"), 1, &host->capacity) &&
           fs_snapshot_amounts(snapshot, FS_KEY(node, "max_unit"), 0, &host->max_unit) &&
           fs_snapshot_amounts(snapshot, FS_KEY(node, "used"), 1, &host->used);
}

static bool read_hosts(fs_snapshot *snapshot, const fs_node *list)
{
    snapshot->host_count = json_array_size(list->json);
    if (snapshot->host_count > FS_MAX_HOSTS)
        return fs_node_fail(list, "more than the limit of %d hosts", FS_MAX_HOSTS);
    snapshot->hosts = FS_NEW(list->arena, fs_host_facts, snapshot->host_count);
    if (!snapshot->hosts || !fs_node_list(list))
        return false;
    for (size_t i = 0; i < snapshot->host_count; i++)
        if (!read_host(snapshot, FS_AT(list, i), &snapshot->hosts[i]))
            return false;
    return check_unique(list, FS_SORT(snapshot->hosts, snapshot->host_count));
}

static bool read_sets(fs_snapshot *snapshot, const fs_node *node)
{
    snapshot->sets = FS_NEW(node->arena, fs_host_set, json_object_size(node->json));
    if (!snapshot->sets || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value) {
        fs_host_set *set = &snapshot->sets[snapshot->set_count++];
        set->name = key;
        if (!fs_snapshot_set(snapshot, FS_KEY(node, key), set))
            return false;
    }
    FS_SORT(snapshot->sets, snapshot->set_count);
    return true;
}

/* A list of hosts, or the name of a set. */
static bool read_eligible(const fs_snapshot *snapshot, const fs_node *node, const fs_host_set **out)
{
    const char *name = json_string_value(node->json);
    if (name) {
        *out = FS_FIND(snapshot->sets, snapshot->set_count, name);
        return *out || fs_node_fail(node, "must be a list, or a name under host_sets");
    }
    if (!node->json)
        return true;
    fs_host_set *own = FS_NEW(node->arena, fs_host_set, 1);
    *out = own;
    return own && fs_snapshot_set(snapshot, node, own);
}

static bool read_flavors(fs_snapshot *snapshot, const fs_node *node)
{
    snapshot->flavors = FS_NEW(node->arena, fs_booking_flavor, json_object_size(node->json));
    if (!snapshot->flavors || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value) {
        const fs_node *child = FS_KEY(node, key);
        fs_booking_flavor *it = &snapshot->flavors[snapshot->flavor_count++];
        it->booking = key;
        if (!fs_node_record(child, "resources, hosts") ||
            !fs_snapshot_amounts(snapshot, FS_KEY(child, "resources"), 1, &it->resources) ||
            !read_eligible(snapshot, FS_KEY(child, "hosts"), &it->hosts))
            return false;
    }
    FS_SORT(snapshot->flavors, snapshot->flavor_count);
    return true;
}

static bool read_places(const fs_snapshot *snapshot, const fs_node *list, fs_places *out)
{
    if (!list->json)
        return true;
    out->hosts = FS_NEW(list->arena, size_t, json_array_size(list->json));
    if (!out->hosts || !fs_node_list(list))
        return false;
    for (; out->count < json_array_size(list->json); out->count++) {
        const fs_node *item = FS_AT(list, out->count);
        const char *name = "";
        const fs_host_facts *host =
            fs_node_name(item, &name) ? fs_snapshot_host(snapshot, item, name) : NULL;
        if (!host)
            return false;
        out->hosts[out->count] = (size_t)(host - snapshot->hosts);
    }
    return true;
}

static bool read_server_group(const fs_snapshot *snapshot, const fs_node *node,
                              fs_server_group *group)
{
    int affinity = 0;
    *group = (fs_server_group){.name = node->key, .max_per_host = 1};
    if (!fs_node_record(node, "policy, size, age, max_server_per_host, members") ||
        !fs_node_required(FS_KEY(node, "policy")) ||
        !fs_node_choice(FS_KEY(node, "policy"), FS_AFFINITIES, &affinity))
        return false;
    group->affinity = (fs_affinity)affinity;
    return fs_node_whole(FS_KEY(node, "size"), 1, FS_MAX_WAITING_SERVERS, &group->size) &&
           fs_node_number(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &group->age) &&
           fs_node_whole(FS_KEY(node, "max_server_per_host"), 1, FS_MAX_AMOUNT,
                         &group->max_per_host) &&
           read_places(snapshot, FS_KEY(node, "members"), &group->members);
}

static bool read_server_groups(fs_snapshot *snapshot, const fs_node *node)
{
    snapshot->server_groups = FS_NEW(node->arena, fs_server_group, json_object_size(node->json));
    if (!snapshot->server_groups || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value)
        if (!read_server_group(snapshot, FS_KEY(node, key),
                               &snapshot->server_groups[snapshot->server_group_count++]))
            return false;
    FS_SORT(snapshot->server_groups, snapshot->server_group_count);
    return true;
}

static bool read_membership(const fs_snapshot *snapshot, const fs_node *node, fs_server_spec *spec)
{
    const char *name = NULL;
    if (!fs_node_name(node, &name) || !name)
        return !node->json;
    spec->server_group = FS_FIND(snapshot->server_groups, snapshot->server_group_count, name);
    return spec->server_group ||
           fs_node_fail(node, "there is no group \"%s\" under server_groups", name);
}

#define SPEC_KEYS "id, project, user, resources, price_factor, paid, preemptible, server_group"

/* jansson's strings lie scattered, and sorting and matching are much faster on copies. */
static bool copy_names(fs_arena *arena, fs_server_spec *spec)
{
    spec->id = fs_arena_copy(arena, spec->id);
    spec->project = fs_arena_copy(arena, spec->project);
    spec->user = fs_arena_copy(arena, spec->user);
    return !arena->failed;
}

static bool read_spec(fs_snapshot *snapshot, const fs_node *node, int64_t copies,
                      fs_server_spec *spec)
{
    const fs_node *resources = FS_KEY(node, "resources");
    spec->user = "";
    spec->price_factor = FS_MILLION;
    return fs_node_required_name(FS_KEY(node, "id"), &spec->id) &&
           fs_node_required_name(FS_KEY(node, "project"), &spec->project) &&
           fs_node_name(FS_KEY(node, "user"), &spec->user) && copy_names(node->arena, spec) &&
           fs_node_required(resources) &&
           fs_snapshot_amounts(snapshot, resources, copies, &spec->resources) &&
           fs_node_millionths(FS_KEY(node, "price_factor"), 0, FS_MAX_PRICE_FACTOR,
                              &spec->price_factor) &&
           fs_node_millionths(FS_KEY(node, "paid"), 0, 4 * FS_MAX_CREDITS, &spec->paid) &&
           fs_node_flag(FS_KEY(node, "preemptible"), &spec->preemptible) &&
           read_membership(snapshot, FS_KEY(node, "server_group"), spec);
}

static bool read_leaving(const fs_snapshot *snapshot, const fs_node *node, fs_server *server)
{
    const char *id = NULL;
    if (!fs_node_name(node, &id))
        return false;
    server->is_leaving = id != NULL;
    server->leaving_for = id ? FS_FIND(snapshot->requests, snapshot->request_count, id) : NULL;
    return true;
}

static bool read_end(const fs_node *node, double *ends_in)
{
    *ends_in = INFINITY;
    return json_is_null(node->json) || fs_node_number(node, -FS_MAX_AMOUNT, FS_MAX_AMOUNT, ends_in);
}

static bool read_server_term(const fs_node *node, fs_server *server)
{
    int at_end = FS_DELETE;
    bool ok = read_end(FS_KEY(node, "ends_in"), &server->ends_in) &&
              fs_node_choice(FS_KEY(node, "at_end"), FS_AT_ENDS, &at_end) &&
              fs_node_flag(FS_KEY(node, "user_deletes"), &server->user_deletes) &&
              fs_node_flag(FS_KEY(node, "outstays"), &server->outstays) &&
              fs_node_name(FS_KEY(node, "beside"), &server->beside) &&
              fs_node_name(FS_KEY(node, "booking"), &server->booking);
    server->at_end = (fs_at_end)at_end;
    server->has_at_end = FS_KEY(node, "at_end")->json != NULL;
    return ok;
}

#define MOVE_KEYS                                                                                  \
    "movable, move_to, moved_ago, moving_to, vacating, moving_for, shelvable, drain_notice"

static bool read_movability(const fs_node *node, fs_movability *out)
{
    const char *word = json_string_value(node->json);
    *out = json_is_false(node->json) ? FS_UNMOVABLE : FS_MOVABLE;
    if (word && !strcmp(word, "drain"))
        *out = FS_MOVABLE_FOR_DRAINS;
    else if (node->json && !json_is_boolean(node->json))
        return fs_node_fail(node, "must be true, false or \"drain\"");
    return true;
}

static bool read_drain_notice(const fs_node *node, fs_drain_notice *out)
{
    out->is_given = node->json != NULL;
    return !out->is_given ||
           (fs_node_record(node, "ends_in, window") && fs_node_required(FS_KEY(node, "ends_in")) &&
            fs_node_number(FS_KEY(node, "ends_in"), -FS_MAX_TIME, FS_MAX_TIME, &out->ends_in) &&
            fs_node_number(FS_KEY(node, "window"), 0, FS_MAX_TIME, &out->window));
}

static bool read_moving(const fs_snapshot *snapshot, const fs_node *node, fs_server *server)
{
    const fs_node *to = FS_KEY(node, "moving_to");
    fs_move_facts it = {.ago = INFINITY, .cause = ""};
    const char *host = NULL;
    bool is_shelvable = true;
    if (!read_movability(FS_KEY(node, "movable"), &it.movability) ||
        !read_eligible(snapshot, FS_KEY(node, "move_to"), &it.destinations) ||
        !fs_node_number(FS_KEY(node, "moved_ago"), 0, FS_MAX_AMOUNT, &it.ago) ||
        !fs_node_name(to, &host) || (host && !(it.to = fs_snapshot_host(snapshot, to, host))) ||
        !fs_node_flag(FS_KEY(node, "vacating"), &it.is_vacating) ||
        !fs_node_name(FS_KEY(node, "moving_for"), &it.cause) ||
        !read_drain_notice(FS_KEY(node, "drain_notice"), &it.notice) ||
        !fs_node_flag(FS_KEY(node, "shelvable"), &is_shelvable))
        return false;
    it.cannot_be_shelved = !is_shelvable;
    if ((it.to || it.is_vacating) && !FS_KEY(node, "host")->json)
        return fs_node_fail(node, "a server that is being moved must have a host");
    if (!it.movability && !it.destinations && isinf(it.ago) && !it.to && !it.is_vacating &&
        is_shelvable && !it.notice.is_given)
        return true;
    fs_move_facts *kept = FS_NEW(node->arena, fs_move_facts, 1);
    if (kept)
        *kept = it;
    server->moving = kept;
    return kept != NULL;
}

static bool read_server(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node,
                        fs_server *server)
{
    const fs_node *host = FS_KEY(node, "host");
    const fs_node *pool = FS_KEY(node, "pool");
    const fs_node *up = FS_KEY(node, "up");
    const char *name = "";
    server->up = true;
    server->spec.paid = FS_UNLIMITED;
    if (!fs_node_record(
            node, SPEC_KEYS
            ", host, pool, up, leaving_for, being_taken, ends_in, "
            "at_end, user_deletes, booking, beside, outstays, idle_for, stopped, " MOVE_KEYS) ||
        !read_moving(snapshot, node, server) ||
        !fs_node_number(FS_KEY(node, "idle_for"), 0, FS_MAX_AMOUNT, &server->idle_for) ||
        !fs_node_flag(FS_KEY(node, "stopped"), &server->is_stopped) ||
        !read_server_term(node, server) ||
        !fs_node_flag(FS_KEY(node, "being_taken"), &server->being_taken) ||
        !read_leaving(snapshot, FS_KEY(node, "leaving_for"), server) ||
        !read_spec(snapshot, node, 1, &server->spec))
        return false;
    if (host->json && (pool->json || up->json))
        return fs_node_fail(node, "a server with a host takes its pool and up from that host");
    if (pool->json) {
        if (fs_node_name(pool, &name) && fs_node_flag(up, &server->up))
            server->pool = fs_snapshot_pool(policy, pool, name);
    } else if (fs_node_required_name(host, &name)) {
        server->host = fs_snapshot_host(snapshot, host, name);
    }
    return server->host || server->pool;
}

static bool read_servers(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *list)
{
    snapshot->server_count = json_array_size(list->json);
    snapshot->servers = FS_NEW(list->arena, fs_server, snapshot->server_count);
    if (!snapshot->servers || !fs_node_list(list))
        return false;
    for (size_t i = 0; i < snapshot->server_count; i++)
        if (!read_server(snapshot, policy, FS_AT(list, i), &snapshot->servers[i]))
            return false;
    return check_unique(list, FS_SORT(snapshot->servers, snapshot->server_count));
}

static bool read_request_term(const fs_snapshot *snapshot, const fs_node *node, fs_request *request)
{
    const fs_node *not_before = FS_KEY(node, "not_before");
    bool is_shelvable = true;
    int last_at_end = -1;
    bool ok = fs_node_duration(FS_KEY(node, "time_limit"), 1, &request->time_limit) &&
              fs_node_duration(FS_KEY(node, "min_time_limit"), 1, &request->min_time_limit) &&
              fs_node_duration(FS_KEY(node, "max_time_limit"), 1, &request->max_time_limit) &&
              fs_node_flag(FS_KEY(node, "cut_time_limit"), &request->cuts_time_limit) &&
              read_end(FS_KEY(node, "ends_in"), &request->ends_in) &&
              fs_node_flag(FS_KEY(node, "user_deletes"), &request->user_deletes) &&
              fs_node_flag(FS_KEY(node, "shelvable"), &is_shelvable) &&
              fs_node_choice(FS_KEY(node, "last_at_end"), FS_AT_ENDS, &last_at_end) &&
              fs_node_number(not_before, 0, FS_MAX_AMOUNT, &request->not_before);
    request->keeps_term = FS_KEY(node, "ends_in")->json != NULL;
    request->cannot_be_shelved = !is_shelvable;
    if (last_at_end >= 0)
        request->last_term = last_at_end == FS_DELETE ? FS_WAS_TO_BE_DELETED : FS_WAS_TO_BE_KEPT;
    return ok && (!not_before->json || snapshot->now > 0 ||
                  fs_node_fail(not_before, "needs the snapshot's now"));
}

static bool read_request(fs_snapshot *snapshot, const fs_node *node, fs_request *request)
{
    request->count = 1;
    request->may_preempt = request->may_reserve = true;
    if (!fs_node_record(
            node, SPEC_KEYS
            ", count, waited, pool, hosts, paused, kept, promoted, may_preempt, "
            "may_reserve, time_limit, max_time_limit, cut_time_limit, ends_in, "
            "shelvable, user_deletes, last_at_end, not_before, max_wait, min_time_limit") ||
        !read_request_term(snapshot, node, request) ||
        !fs_node_whole(FS_KEY(node, "count"), 1, FS_MAX_WAITING_SERVERS, &request->count) ||
        !read_spec(snapshot, node, request->count, &request->spec) ||
        !fs_node_number(FS_KEY(node, "waited"), 0, FS_MAX_AMOUNT, &request->waited) ||
        !fs_node_duration(FS_KEY(node, "max_wait"), 0, &request->max_wait) ||
        !fs_node_name(FS_KEY(node, "pool"), &request->pool) ||
        !read_eligible(snapshot, FS_KEY(node, "hosts"), &request->hosts) ||
        !fs_node_names(FS_KEY(node, "paused"), &request->paused) ||
        !fs_node_flag(FS_KEY(node, "promoted"), &request->promoted) ||
        !fs_node_flag(FS_KEY(node, "may_preempt"), &request->may_preempt) ||
        !fs_node_flag(FS_KEY(node, "may_reserve"), &request->may_reserve) ||
        !read_places(snapshot, FS_KEY(node, "kept"), &request->kept))
        return false;
    if (request->kept.count && request->kept.count != (size_t)request->count)
        return fs_node_fail(FS_KEY(node, "kept"), "must have one host for each server");
    return request->spec.resources.count ||
           fs_node_fail(FS_KEY(node, "resources"), "must ask for more than 0 of something");
}

static bool read_requests(fs_snapshot *snapshot, const fs_node *list, fs_request **requests,
                          size_t *count)
{
    *count = json_array_size(list->json);
    *requests = FS_NEW(list->arena, fs_request, *count);
    if (!*requests || !fs_node_list(list))
        return false;
    for (size_t i = 0; i < *count; i++)
        if (!read_request(snapshot, FS_AT(list, i), &(*requests)[i]))
            return false;
    return check_unique(list, FS_SORT(*requests, *count));
}

bool fs_snapshot_add_probes(fs_snapshot *snapshot, const fs_node *list)
{
    size_t count = json_array_size(list->json);
    fs_request *all = FS_NEW(list->arena, fs_request, snapshot->request_count + count);
    if (!all || !fs_node_list(list))
        return false;
    const fs_request *old = snapshot->requests;
    for (size_t i = 0; i < snapshot->request_count; i++)
        all[i] = old[i];
    for (fs_server *it = snapshot->servers; it < snapshot->servers + snapshot->server_count; it++)
        it->leaving_for = it->leaving_for ? all + (it->leaving_for - old) : NULL;
    for (fs_reservation_facts *it = snapshot->reservations;
         it < snapshot->reservations + snapshot->reservation_count; it++)
        it->request = it->request ? all + (it->request - old) : NULL;
    for (fs_saving_facts *it = snapshot->savings; it < snapshot->savings + snapshot->saving_count;
         it++)
        it->request = it->request ? all + (it->request - old) : NULL;
    snapshot->requests = all;
    for (; snapshot->probe_count < count; snapshot->probe_count++) {
        fs_request *probe = &all[snapshot->request_count++];
        if (!read_request(snapshot, FS_AT(list, snapshot->probe_count), probe))
            return false;
        probe->is_probe = true;
        probe->kept.count = 0;
    }
    return true;
}

static bool read_waiting(fs_snapshot *snapshot, const fs_node *root, fs_rows *rows)
{
    const fs_node *list = FS_KEY(root, "waiting");
    if (!read_requests(snapshot, list, &snapshot->requests, &snapshot->request_count) ||
        !read_requests(snapshot, FS_KEY(root, "templates"), &snapshot->templates,
                       &snapshot->template_count) ||
        !fs_rows_read_requests(rows, snapshot, list))
        return false;
    int64_t servers = 0;
    for (size_t i = 0; i < snapshot->request_count; i++)
        servers += snapshot->requests[i].count;
    return servers <= FS_MAX_WAITING_SERVERS ||
           fs_node_fail(list, "more than the limit of %d servers", FS_MAX_WAITING_SERVERS);
}

static bool read_capacities(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node)
{
    snapshot->capacities = FS_NEW(node->arena, fs_amounts, policy->pool_count);
    if (!snapshot->capacities || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value) {
        const fs_node *child = FS_KEY(node, key);
        const fs_pool_policy *pool = fs_snapshot_pool(policy, child, key);
        if (!pool ||
            !fs_snapshot_amounts(snapshot, child, 1, &snapshot->capacities[pool - policy->pools]))
            return false;
    }
    return true;
}

static bool read_known_totals(fs_snapshot *snapshot, const fs_node *list)
{
    if (!list->json)
        return true;
    snapshot->known_count = json_array_size(list->json);
    snapshot->known_totals = FS_NEW(list->arena, int64_t, snapshot->known_count);
    if (!snapshot->known_totals || !fs_node_list(list))
        return false;
    for (size_t i = 0; i < snapshot->known_count; i++)
        snapshot->known_totals[i] = json_integer_value(json_array_get(list->json, i));
    qsort(snapshot->known_totals, snapshot->known_count, sizeof(int64_t), fs_compare_numbers);
    return true;
}

static bool read_times(fs_snapshot *snapshot, const fs_node *root)
{
    return fs_node_number(FS_KEY(root, "now"), 0, FS_MAX_TIME, &snapshot->now) &&
           fs_node_duration(FS_KEY(root, "max_wait"), 0, &snapshot->max_wait) &&
           fs_node_number(FS_KEY(root, "shelve_takes"), 0, FS_MAX_TIME, &snapshot->shelve_takes) &&
           fs_node_number(FS_KEY(root, "preemption_notice"), 0, FS_MAX_TIME,
                          &snapshot->preemption_notice);
}

static bool read_victims(fs_snapshot *snapshot, const fs_node *root)
{
    return fs_node_whole(FS_KEY(root, "max_victims"), 0, FS_MAX_AMOUNT, &snapshot->max_victims) &&
           fs_node_whole(FS_KEY(root, "victims_per_hour"), 0, FS_MAX_AMOUNT,
                         &snapshot->victims_per_hour) &&
           fs_node_whole(FS_KEY(root, "members_victims"), 0, FS_MAX_AMOUNT,
                         &snapshot->members_victims);
}

bool fs_snapshot_read(fs_snapshot *snapshot, const fs_policy *policy, fs_text text, fs_arena *arena)
{
    fs_node root;
    fs_rows rows;
    if (!fs_rows_open(&rows, &text, arena) ||
        !fs_node_parse(&root, text, FS_MAX_SNAPSHOT_BYTES, arena))
        return false;
    snapshot->json = root.json;
    snapshot->classes = policy->classes;
    snapshot->max_victims = snapshot->victims_per_hour = FS_UNLIMITED;
    snapshot->now = rows.now;
    snapshot->forecast = snapshot->may_move = true;
    return fs_node_record(&root,
                          "version, now, shelve_takes, preemption_notice, "
                          "hosts, host_sets, server_groups, servers, waiting, "
                          "reservations, history, spent, capacity, max_victims, names, policy, "
                          "forecast, known_totals, templates, bookings, booked, "
                          "victims_per_hour, members_victims, booking_flavors, may_move, disabled, "
                          "carried, time_zones, grants, deficits, write_deficits, max_wait") &&
           fs_node_version(&root) && read_times(snapshot, &root) &&
           read_hosts(snapshot, FS_KEY(&root, "hosts")) &&
           fs_rows_read_hosts(&rows, snapshot, FS_KEY(&root, "hosts")) &&
           read_sets(snapshot, FS_KEY(&root, "host_sets")) &&
           read_flavors(snapshot, FS_KEY(&root, "booking_flavors")) &&
           read_server_groups(snapshot, FS_KEY(&root, "server_groups")) &&
           read_waiting(snapshot, &root, &rows) &&
           read_servers(snapshot, policy, FS_KEY(&root, "servers")) &&
           fs_rows_read_servers(&rows, snapshot, FS_KEY(&root, "servers")) &&
           fs_node_flag(FS_KEY(&root, "may_move"), &snapshot->may_move) &&
           read_eligible(snapshot, FS_KEY(&root, "disabled"), &snapshot->disabled) &&
           fs_node_flag(FS_KEY(&root, "forecast"), &snapshot->forecast) &&
           read_known_totals(snapshot, FS_KEY(&root, "known_totals")) &&
           fs_snapshot_read_history(snapshot, policy, &root) &&
           fs_snapshot_read_grants(snapshot, FS_KEY(&root, "grants")) &&
           fs_snapshot_read_deficits(snapshot, policy, &root) &&
           fs_snapshot_read_spans(snapshot, policy, &root) &&
           read_capacities(snapshot, policy, FS_KEY(&root, "capacity")) &&
           read_victims(snapshot, &root);
}

bool fs_snapshot_check_time(const fs_snapshot *snapshot, const fs_policy *policy, fs_arena *arena)
{
    const fs_node root = {snapshot->json, .arena = arena};
    bool has_boosts = false;
    for (size_t p = 0; p < policy->pool_count; p++)
        has_boosts |= policy->pools[p].has_boosts;
    return snapshot->now > 0 || !snapshot->host_count ||
           !(has_boosts || policy->booking_count + snapshot->booking_count) ||
           fs_node_fail(FS_KEY(&root, "now"), "is required, in Unix seconds, because there are %s",
                        has_boosts ? "boosts" : "bookings");
}
