#include "json/writer.h"

#include <stdlib.h>
#include <string.h>

static int append(const char *bytes, size_t size, void *context)
{
    fs_output *output = context;
    if (!output->failed && output->size + size > output->room) {
        output->room = 2 * (output->size + size) + 256;
        char *larger = realloc(output->text, output->room);
        output->failed = !larger;
        output->text = larger ? larger : output->text;
    }
    if (output->failed)
        return -1;
    memcpy(output->text + output->size, bytes, size);
    output->size += size;
    return 0;
}

static void append_text(fs_output *output, const char *text)
{
    append(text, strlen(text), output);
}

static void append_new(fs_output *output, json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, append, output, JSON_COMPACT | flags))
        output->failed = true;
    json_decref(value);
}

void fs_output_list(fs_output *output, const char *key)
{
    append_text(output, output->size ? "],\"" : "{\"");
    append_text(output, key);
    append_text(output, "\":[");
}

void fs_output_item(fs_output *output, json_t *item)
{
    if (!output->failed && output->text[output->size - 1] != '[')
        append_text(output, ",");
    append_new(output, item, 0);
}

char *fs_output_finish(fs_output *output, json_t *rest, fs_arena *arena)
{
    append_text(output, output->size ? "]," : "{");
    append_new(output, rest, JSON_SORT_KEYS | JSON_EMBED);
    append("}", sizeof "}", output);
    if (!output->failed && !arena->failed)
        return output->text;
    free(output->text);
    fs_out_of_memory(arena->error);
    return NULL;
}

char *fs_dump_new(json_t *object, fs_arena *arena)
{
    return fs_output_finish(&(fs_output){0}, object, arena);
}
