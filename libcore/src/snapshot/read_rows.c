#include "snapshot/read_rows.h"

#include "base/sorted.h"

#include <math.h>
#include <string.h>

#define SMALLEST_ROW 4

typedef struct {
    fs_rows *rows;
    fs_snapshot *snapshot;
    const fs_node *place;
} reader;

static bool fail(const fs_node *place)
{
    return fs_node_fail(place, "the packed rows are damaged, or not in order");
}

static bool take(fs_rows *rows, void *out, size_t size)
{
    if ((size_t)(rows->end - rows->at) < size)
        return false;
    memcpy(out, rows->at, size);
    rows->at += size;
    return true;
}

bool fs_rows_open(fs_rows *rows, fs_text *text, fs_arena *arena)
{
    uint64_t sizes[4];
    *rows = (fs_rows){0};
    if (text->size < sizeof FS_PACKED || memcmp(text->bytes, FS_PACKED, sizeof FS_PACKED) != 0)
        return true;
    *rows = (fs_rows){.at = text->bytes + sizeof FS_PACKED, .end = text->bytes + text->size};
    if (text->size > FS_MAX_SNAPSHOT_BYTES || !take(rows, &rows->now, sizeof rows->now) ||
        !(rows->now >= 0 && rows->now <= FS_MAX_AMOUNT) || !take(rows, sizes, sizeof sizes) ||
        sizes[0] > (size_t)(rows->end - rows->at) || sizes[1] > FS_MAX_HOSTS ||
        (sizes[1] | sizes[2] | sizes[3]) > text->size / SMALLEST_ROW)
        return fail(&(fs_node){.arena = arena});
    *text = (fs_text){rows->at, sizes[0]};
    rows->at += sizes[0];
    rows->hosts = sizes[1];
    rows->requests = sizes[2];
    rows->servers = sizes[3];
    return true;
}

/* The name may be empty. */
static bool read_name(const reader *it, const char **name)
{
    fs_rows *rows = it->rows;
    const char *end = memchr(rows->at, 0, FS_MIN((size_t)(rows->end - rows->at), FS_FOLDED_SIZE));
    *name = end ? rows->at : "";
    if (!end)
        return fail(it->place);
    rows->at = end + 1;
    return true;
}

static bool read_byte(const reader *it, uint8_t *byte)
{
    return take(it->rows, byte, 1) || fail(it->place);
}

static bool read_number(const reader *it, double most, double *number)
{
    return (take(it->rows, number, sizeof *number) && *number >= 0 && *number <= most) ||
           fail(it->place);
}

static bool read_class(const reader *it, fs_amount *amount)
{
    fs_classes *classes = &it->snapshot->classes;
    if (!read_name(it, &amount->name))
        return false;
    amount->class = fs_class_find(classes, amount->name);
    const fs_node named = {.parent = it->place, .key = amount->name, .arena = it->place->arena};
    if (amount->class == classes->count && !fs_node_class(&named, classes, &amount->class))
        return false;
    amount->name = classes->names[amount->class];
    return true;
}

static bool read_amounts(const reader *it, int64_t copies, fs_amounts *out)
{
    uint8_t count = 0;
    if (!read_byte(it, &count))
        return false;
    *out = (fs_amounts){count, FS_NEW(it->place->arena, fs_amount, count)};
    for (fs_amount *amount = out->items; amount && amount < out->items + count; amount++) {
        if (!read_class(it, amount))
            return false;
        if (!take(it->rows, &amount->value, sizeof amount->value) || amount->value <= 0 ||
            amount->value > (int64_t)FS_MAX_AMOUNT ||
            (amount > out->items && strcmp(amount[-1].name, amount->name) >= 0))
            return fail(it->place);
        if (!fs_snapshot_count(it->snapshot, it->place, amount->class,
                               (fs_wide)amount->value * copies))
            return false;
    }
    return out->items != NULL;
}

static bool read_host(const reader *it, fs_host_facts *host)
{
    uint8_t up = 0;
    double aggregates = 0;
    if (!read_name(it, &host->name) || !read_byte(it, &up) ||
        !read_number(it, (double)(it->rows->end - it->rows->at), &aggregates))
        return false;
    host->up = up;
    host->aggregates.count = (size_t)aggregates;
    host->aggregates.items = FS_NEW(it->place->arena, const char *, host->aggregates.count);
    for (size_t i = 0; host->aggregates.items && i < host->aggregates.count; i++)
        if (!read_name(it, &host->aggregates.items[i]))
            return false;
    return host->aggregates.items && read_amounts(it, 1, &host->capacity) &&
           read_amounts(it, 0, &host->max_unit) && read_amounts(it, 1, &host->used);
}

bool fs_rows_read_hosts(fs_rows *rows, fs_snapshot *snapshot, const fs_node *place)
{
    const reader it = {rows, snapshot, place};
    if (!rows->hosts)
        return true;
    if (snapshot->host_count)
        return fs_node_fail(place, "must be left out if the hosts are packed");
    snapshot->hosts = FS_NEW(place->arena, fs_host_facts, rows->hosts);
    for (; snapshot->hosts && snapshot->host_count < rows->hosts; snapshot->host_count++) {
        fs_host_facts *host = &snapshot->hosts[snapshot->host_count];
        if (!read_host(&it, host))
            return false;
        if (snapshot->host_count && strcmp(host[-1].name, host->name) >= 0)
            return fail(place);
    }
    return snapshot->hosts != NULL;
}

static bool read_request(const reader *it, void *out)
{
    fs_snapshot *snapshot = it->snapshot;
    fs_server_spec names = {0};
    const char *name = "";
    double submitted = 0;
    if (!read_name(it, &names.id) || !read_name(it, &names.project) ||
        !read_name(it, &names.user) || !read_name(it, &name) ||
        !read_number(it, FS_MAX_AMOUNT, &submitted))
        return false;
    const fs_request *template = FS_FIND(snapshot->templates, snapshot->template_count, name);
    if (!template)
        return fail(it->place);
    fs_request *request = out;
    *request = *template;
    request->spec.id = names.id;
    request->spec.project = names.project;
    request->spec.user = names.user;
    request->waited = fmax(it->rows->now - submitted, 0);
    request->is_row = true;
    const fs_amounts *resources = &request->spec.resources;
    for (size_t i = 0; i < resources->count; i++)
        if (!fs_snapshot_count(snapshot, it->place, resources->items[i].class,
                               (fs_wide)resources->items[i].value * request->count))
            return false;
    return true;
}

static bool read_server(const reader *it, void *out)
{
    fs_server *server = out;
    fs_server_spec *spec = &server->spec;
    const char *host = "";
    uint8_t flags = 0;
    double price_factor = 0;
    double ends_at = 0;
    double idle_since = it->rows->now;
    *server = (fs_server){.spec.paid = FS_UNLIMITED, .up = true};
    if (!read_name(it, &spec->id) || !read_name(it, &host) || !read_name(it, &spec->project) ||
        !read_name(it, &spec->user) || !read_byte(it, &flags) ||
        !read_number(it, FS_MAX_PRICE_FACTOR, &price_factor) ||
        !read_number(it, INFINITY, &ends_at) ||
        (flags & FS_ROW_IDLE && !read_number(it, FS_MAX_AMOUNT, &idle_since)) ||
        !read_amounts(it, 1, &spec->resources))
        return false;
    spec->preemptible = flags & FS_ROW_PREEMPTIBLE;
    server->ends_in = ends_at - it->rows->now;
    server->at_end = flags & FS_ROW_DELETES_AT_END ? FS_DELETE : FS_SHELVE;
    if (flags & FS_ROW_YIELDS_AT_END)
        server->at_end = FS_YIELD;
    server->is_stopped = flags & FS_ROW_STOPPED;
    static const fs_move_facts unmovable = {FS_UNMOVABLE, .ago = INFINITY, .cause = ""};
    static const fs_move_facts for_drains = {FS_MOVABLE_FOR_DRAINS, .ago = INFINITY, .cause = ""};
    server->moving = flags & FS_ROW_MOVES_FOR_DRAINS ? &for_drains : NULL;
    if (flags & FS_ROW_UNMOVABLE)
        server->moving = &unmovable;
    server->idle_for = it->rows->now - idle_since;
    spec->price_factor = llround(price_factor * FS_MILLION);
    server->host = fs_snapshot_host(it->snapshot, it->place, host);
    return server->host != NULL;
}

static const char *id_of(const char *item)
{
    return ((const fs_server_spec *)item)->id;
}

/* Merges the rows with the sorted items of the JSON, each of which replaces the row with its id.
 * Returns the new list and updates its count, or returns NULL. */
static void *merge(const reader *it, size_t row_count, bool (*read_row)(const reader *, void *),
                   const void *items, size_t *count, size_t size)
{
    const char *listed = items;
    const char *end = listed + *count * size;
    char *merged = fs_arena_alloc(it->place->arena, *count + row_count, size);
    char *next = merged;
    const char *last = "";
    for (size_t i = 0; merged && i < row_count; i++) {
        if (!read_row(it, next) || (strcmp(last, id_of(next)) >= 0 && !fail(it->place)))
            return NULL;
        last = id_of(next);
        int order = 1;
        for (; listed < end && (order = strcmp(id_of(listed), last)) <= 0; listed += size) {
            if (order < 0)
                memcpy(next + size, next, size);
            memcpy(next, listed, size);
            next += order < 0 ? size : 0;
        }
        next += size;
    }
    if (!merged)
        return NULL;
    memcpy(next, listed, (size_t)(end - listed));
    *count = (size_t)((next - merged) + (end - listed)) / size;
    return merged;
}

bool fs_rows_read_requests(fs_rows *rows, fs_snapshot *snapshot, const fs_node *place)
{
    if (rows->requests)
        snapshot->requests =
            merge(&(reader){rows, snapshot, place}, rows->requests, read_request,
                  snapshot->requests, &snapshot->request_count, sizeof(fs_request));
    return snapshot->requests != NULL;
}

bool fs_rows_read_servers(fs_rows *rows, fs_snapshot *snapshot, const fs_node *place)
{
    if (rows->servers)
        snapshot->servers = merge(&(reader){rows, snapshot, place}, rows->servers, read_server,
                                  snapshot->servers, &snapshot->server_count, sizeof(fs_server));
    return snapshot->servers != NULL;
}
