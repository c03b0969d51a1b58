/* The facts about a cloud at one moment, checked but not yet counted. */
#ifndef FS_SNAPSHOT_H
#define FS_SNAPSHOT_H

#include "policy.h"
#include "ratio.h"

#define FS_MAX_WAITING_SERVERS 1000000

typedef struct {
    const char *name; /* of the resource class */
    size_t class;     /* index into the snapshot's classes */
    int64_t value;
} fs_amount;

typedef struct {
    size_t count;
    fs_amount *items; /* sorted by name, without zeros */
} fs_amounts;

typedef struct {
    const char *name;
    fs_names aggregates;
    bool up;
    fs_amounts capacity;
    fs_amounts max_unit; /* the most that one server may take, where that is less */
    fs_amounts used;     /* by something other than the snapshot's servers */
} fs_host_facts;

/* Hosts that a request may use. Many requests can share a set that has a name. */
typedef struct {
    const char *name;
    size_t count;
    size_t *hosts; /* indexes into the snapshot's, ascending */
} fs_host_set;

/* What servers and requests have in common. */
typedef struct {
    const char *id;
    const char *project;
    const char *user;
    fs_amounts resources;
} fs_claim;

typedef struct {
    fs_claim claim;
    const fs_host_facts *host;  /* or else: */
    const fs_pool_policy *pool; /* somewhere in this pool, */
    bool up;                    /* on a host that is up or not */
} fs_server;

typedef struct {
    fs_claim claim;
    int64_t count;
    double waited;
    const char *pool;         /* only this pool, which need not exist */
    const fs_host_set *hosts; /* NULL: any host */
    fs_names paused;          /* pools to leave out of this round */
} fs_request;

typedef struct {
    const fs_pool_policy *pool;
    const char *group;
    size_t class;
    fs_wide millionths;
} fs_average;

/* Hosts, servers and requests are sorted by name or id. The names belong to `json`. */
typedef struct {
    json_t *json;
    size_t class_count, host_count, set_count, server_count, request_count, average_count;
    const char *classes[FS_MAX_CLASSES];
    int64_t totals[FS_MAX_CLASSES]; /* of all amounts read; bounded, so no later sum overflows */
    fs_host_facts *hosts;
    fs_host_set *sets;
    fs_server *servers;
    fs_request *requests;
    fs_average *averages;
    fs_amounts *capacities; /* per pool of the policy; `items` is NULL unless stated */
} fs_snapshot;

/* Fills a zeroed snapshot. The caller releases snapshot->json, also after a failure. */
bool fs_snapshot_read(fs_snapshot *snapshot, const fs_policy *policy, fs_text text,
                      fs_arena *arena);

/* Reads amounts, of which there are `copies`, and adds their classes to the snapshot. */
bool fs_snapshot_amounts(fs_snapshot *snapshot, const fs_node *node, int64_t copies,
                         fs_amounts *out);

/* The policy's pool of that name, or NULL with an error at `place`. */
const fs_pool_policy *fs_snapshot_pool(const fs_policy *policy, const fs_node *place,
                                       const char *name);

int64_t fs_amounts_get(const fs_amounts *amounts, size_t class);
void fs_amounts_add(const fs_amounts *amounts, int64_t times, int64_t *per_class);

#endif
