/* Writes a JSON object piece by piece, so that its long lists never exist as jansson's values. */
#ifndef FS_JSON_WRITER_H
#define FS_JSON_WRITER_H

#include "json/reader.h"

/* Start it zeroed. A failure is remembered and reported at the end. */
typedef struct {
    char *text;
    size_t size, room;
    bool is_in_list;
    bool failed;
} fs_output;

/* Begins the list with this key, and ends the one before. */
void fs_output_list(fs_output *output, const char *key);

/* Adds an item to that list and releases it. NULL counts as a lack of memory. */
void fs_output_item(fs_output *output, json_t *item);

/* These write a value without building it. Each puts in the comma that it needs. A key is followed
 * by its value, and ends a list that is open. */
void fs_output_key(fs_output *output, const char *key);
void fs_output_open(fs_output *output, char bracket);
void fs_output_close(fs_output *output, char bracket);
void fs_output_name(fs_output *output, const char *name); /* null for NULL */
void fs_output_whole(fs_output *output, int64_t value);
void fs_output_real(fs_output *output, double value);
void fs_output_rounded(fs_output *output, double value); /* to nine decimals, and much quicker */
void fs_output_flag(fs_output *output, bool value);

/* Adds the members of `rest`, which must have some, and releases it. Returns the text, to be
 * released with free(). If `rest` is NULL or anything has failed, in the arena too, this returns
 * NULL with the arena's error set. */
char *fs_output_finish(fs_output *output, json_t *rest, fs_arena *arena);

/* The same for an object without long lists. */
char *fs_dump_new(json_t *object, fs_arena *arena);

#endif
