/* Reading JSON with errors that name the place.
 *
 * A node is a value and the path to it. Every reader accepts an absent node and then leaves its
 * output alone, so the output's initial value is the default; fs_node_required() forbids that.
 */
#ifndef FS_JSON_READER_H
#define FS_JSON_READER_H

#include "base/arena.h"

#include <jansson.h>

#define FS_MAX_NAME 255
#define FS_MAX_AMOUNT 1e15

typedef struct fs_node {
    json_t *json; /* NULL when absent */
    const struct fs_node *parent;
    const char *key; /* NULL in a list */
    size_t index;
    fs_arena *arena;
} fs_node;

typedef struct {
    size_t count;
    const char **items; /* sorted */
    bool given;
} fs_names;

/* Refuses text that is too long or has NUL bytes, and drops a byte-order mark. */
bool fs_text_check(const fs_node *root, fs_text *text, size_t max_size);

/* Parses a document into a root node. The caller releases root->json. */
bool fs_node_parse(fs_node *root, fs_text text, size_t max_size, fs_arena *arena);

/* Children, valid until the end of the enclosing block. */
#define FS_KEY(node, name)                                                                         \
    (&(const fs_node){json_object_get((node)->json, (name)), (node), (name), 0, (node)->arena})
#define FS_AT(node, i)                                                                             \
    (&(const fs_node){json_array_get((node)->json, (i)), (node), NULL, (i), (node)->arena})

/* A child for which null means "none", and so is the same as leaving it out. */
#define FS_KEY_OR_NONE(node, name)                                                                 \
    (&(const fs_node){fs_unless_null(json_object_get((node)->json, (name))), (node), (name), 0,    \
                      (node)->arena})
json_t *fs_unless_null(json_t *json);

/* Writes the path to the node, such as "pools.default.access[2]". */
#define FS_PLACE_SIZE 600
const char *fs_node_place(const fs_node *node, char place[FS_PLACE_SIZE]);

/* Reports "place: cause" and returns false. */
__attribute__((format(printf, 2, 3))) bool fs_node_fail(const fs_node *node, const char *cause,
                                                        ...);

bool fs_node_required(const fs_node *node);
bool fs_node_version(const fs_node *root);

/* An object with fixed keys. `known` is a list such as "parent, projects". */
bool fs_node_record(const fs_node *node, const char *known);
/* An object whose keys are names. */
bool fs_node_map(const fs_node *node);
bool fs_node_list(const fs_node *node);

bool fs_node_flag(const fs_node *node, bool *out);
bool fs_node_name(const fs_node *node, const char **out);
bool fs_node_required_name(const fs_node *node, const char **out);
/* One word of such a list, in any letter case. The result is its position. */
bool fs_node_choice(const fs_node *node, const char *words, int *out);
bool fs_node_names(const fs_node *node, fs_names *out);
bool fs_node_number(const fs_node *node, double min, double max, double *out);
bool fs_node_whole(const fs_node *node, double min, double max, int64_t *out);

/* Fails, with an error at `place`, for text that cannot be a name. */
bool fs_name_check(const fs_node *place, const char *name);
bool fs_names_has(const fs_names *names, const char *name);

#endif
