#include "json/writer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void grow(fs_output *output, size_t size)
{
    size_t room = 2 * (output->size + size) + 256;
    char *larger = realloc(output->text, room);
    output->failed = !larger;
    output->text = larger ? larger : output->text;
    output->room = room;
}

/* Most pieces are one byte long, and only inlining saves their call of memcpy(). */
static inline int append(const char *bytes, size_t size, void *context)
{
    fs_output *output = context;
    if (!output->failed && output->size + size > output->room)
        grow(output, size);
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

/* Before a key or a value. */
static void separate(fs_output *output)
{
    int last = output->size ? (unsigned char)output->text[output->size - 1] : '\0';
    if (last != '{' && last != '[' && last != ':')
        append(last ? "," : "{", 1, output);
}

static void end_list(fs_output *output)
{
    if (output->is_in_list)
        fs_output_close(output, ']');
    output->is_in_list = false;
}

void fs_output_list(fs_output *output, const char *key)
{
    fs_output_key(output, key);
    fs_output_open(output, '[');
    output->is_in_list = true;
}

void fs_output_item(fs_output *output, json_t *item)
{
    separate(output);
    append_new(output, item, JSON_ENCODE_ANY);
}

void fs_output_key(fs_output *output, const char *key)
{
    end_list(output);
    fs_output_name(output, key);
    append(":", 1, output);
}

void fs_output_open(fs_output *output, char bracket)
{
    separate(output);
    append(&bracket, 1, output);
}

void fs_output_close(fs_output *output, char bracket)
{
    append(&bracket, 1, output);
}

/* jansson writes whatever may need an escape. */
void fs_output_name(fs_output *output, const char *name)
{
    size_t length = 0;
    while (name && name[length] >= ' ' && name[length] <= '~' && name[length] != '"' &&
           name[length] != '\\')
        length++;
    if (!name || name[length]) {
        fs_output_item(output, name ? json_string(name) : json_null());
        return;
    }
    fs_output_open(output, '"');
    append(name, length, output);
    fs_output_close(output, '"');
}

void fs_output_whole(fs_output *output, int64_t value)
{
    char digits[sizeof "-9223372036854775808"];
    char *first = digits + sizeof digits;
    uint64_t left = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + left % 10);
    while (left /= 10);
    if (value < 0)
        *--first = '-';
    separate(output);
    append(first, (size_t)(digits + sizeof digits - first), output);
}

void fs_output_real(fs_output *output, double value)
{
    if (fabs(value) < INT32_MAX && value == (int32_t)value) {
        fs_output_whole(output, (int32_t)value);
        append_text(output, ".0");
    } else {
        fs_output_item(output, json_real(value));
    }
}

void fs_output_rounded(fs_output *output, double value)
{
    double billionths = round(value * 1e9);
    if (fabs(billionths) >= 0x1p63 || billionths == 0) {
        fs_output_real(output, billionths / 1e9);
        return;
    }
    fs_output_whole(output, (int64_t)billionths);
    append_text(output, "e-9");
}

void fs_output_flag(fs_output *output, bool value)
{
    separate(output);
    append_text(output, value ? "true" : "false");
}

char *fs_output_finish(fs_output *output, json_t *rest, fs_arena *arena)
{
    end_list(output);
    separate(output);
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
