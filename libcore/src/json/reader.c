#include "json/reader.h"

#include "base/sorted.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define MAX_WORD 32

/* C0, DEL or C1, which a terminal or a log would act on. */
static bool is_control(const char *at)
{
    const unsigned char *c = (const unsigned char *)at;
    return c[0] < 0x20 || c[0] == 0x7F || (c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0);
}

static void write_place(const fs_node *node, char *text)
{
    if (!node->parent)
        return;
    write_place(node->parent, text);
    size_t used = strlen(text);
    if (node->key)
        snprintf(text + used, FS_PLACE_SIZE - used, "%s%s", used ? "." : "", node->key);
    else
        snprintf(text + used, FS_PLACE_SIZE - used, "[%zu]", node->index);
}

const char *fs_node_place(const fs_node *node, char place[FS_PLACE_SIZE])
{
    *place = '\0';
    write_place(node, place);
    return place;
}

json_t *fs_unless_null(json_t *json)
{
    return json_is_null(json) ? NULL : json;
}

bool fs_node_fail(const fs_node *node, const char *cause, ...)
{
    fs_error *error = node->arena->error;
    char place[FS_PLACE_SIZE];
    fs_node_place(node, place);
    int used = snprintf(error->text, sizeof error->text, "%s%s", place, *place ? ": " : "");

    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(error->text + used, sizeof error->text - (size_t)used, cause, arguments);
    va_end(arguments);

    for (char *c = error->text; *c; c++)
        if (is_control(c))
            *c = '?';
    error->kind = FS_ERROR_INPUT;
    return false;
}

bool fs_text_check(const fs_node *root, fs_text *text, size_t max_size)
{
    if (text->size > max_size)
        return fs_node_fail(root, "larger than the limit of %zu MiB", max_size >> 20);
    if (memchr(text->bytes, 0, text->size))
        return fs_node_fail(root, "not UTF-8 text: it has NUL bytes, as UTF-16 does");
    if (text->size >= 3 && !memcmp(text->bytes, BYTE_ORDER_MARK, 3))
        *text = (fs_text){text->bytes + 3, text->size - 3};
    return true;
}

/* The usual slips of a file that is written by hand. `end` is just past what could not be read. */
static const char *advice_at(const char *text, size_t end)
{
    if (!end)
        return "";
    char found = text[--end];
    while (end && strchr(" \t\r\n", text[end - 1]))
        end--;
    if ((found == '}' || found == ']') && end && text[end - 1] == ',')
        return "; remove the comma after the last item";
    return found == '/' || found == '#' ? "; JSON has no comments" : "";
}

bool fs_node_parse(fs_node *root, fs_text text, size_t max_size, fs_arena *arena)
{
    *root = (fs_node){.arena = arena};
    if (!fs_text_check(root, &text, max_size))
        return false;
    json_error_t fault;
    root->json = json_loadb(text.bytes, text.size, JSON_REJECT_DUPLICATES, &fault);
    if (root->json)
        return true;
    /* jansson leaves the text empty after most failed allocations. */
    if (!*fault.text || json_error_code(&fault) == json_error_out_of_memory)
        return fs_out_of_memory(arena->error);
    return fs_node_fail(root, "line %d, column %d: not valid JSON in UTF-8: %s%s", fault.line,
                        fault.column, fault.text,
                        advice_at(text.bytes, FS_MIN((size_t)fault.position, text.size)));
}

bool fs_node_required(const fs_node *node)
{
    return node->json || fs_node_fail(node, "is required");
}

bool fs_node_version(const fs_node *root)
{
    const fs_node *version = FS_KEY(root, "version");
    return fs_node_required(version) &&
           (json_number_value(version->json) == 1 || fs_node_fail(version, "must be the number 1"));
}

static bool is_listed(const char *list, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = list; length && (at = strstr(at, key)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ','))
            return !strchr(key, ',');
    return false;
}

/* Copies the first word of a list, and returns the rest. */
static const char *take_word(const char *list, char word[MAX_WORD])
{
    size_t length = strcspn(list, ",");
    snprintf(word, MAX_WORD, "%.*s", (int)length, list);
    return list + length + strspn(list + length, ", ");
}

/* Whether at most `edits` insertions, deletions, changes or swaps turn `a` into `b`. */
static bool is_near(const char *a, const char *b, int edits)
{
    for (; *a && fs_upper(*a) == fs_upper(*b); a++)
        b++;
    if ((!*a && !*b) || !edits)
        return !*a && !*b;
    return (*a && is_near(a + 1, b, edits - 1)) || (*b && is_near(a, b + 1, edits - 1)) ||
           (*a && *b && is_near(a + 1, b + 1, edits - 1)) ||
           (*a && *b && a[0] == b[1] && a[1] == b[0] && is_near(a + 2, b + 2, edits - 1));
}

static bool fail_unknown_key(const fs_node *node, const char *known)
{
    char word[MAX_WORD];
    for (int edits = 0; edits <= 2; edits++)
        for (const char *rest = known; *rest;) {
            rest = take_word(rest, word);
            if (strlen(word) > 2 * (size_t)edits && is_near(node->key, word, edits))
                return fs_node_fail(node, "unknown key; did you mean \"%s\"?", word);
        }
    return fs_node_fail(node, "unknown key; the keys here are %s", known);
}

static bool is_object(const fs_node *node)
{
    return !node->json || json_is_object(node->json) || fs_node_fail(node, "must be an object");
}

bool fs_node_record(const fs_node *node, const char *known)
{
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value)
        if (!is_listed(known, key))
            return fail_unknown_key(FS_KEY(node, key), known);
    return is_object(node);
}

bool fs_name_check(const fs_node *place, const char *name)
{
    size_t characters = 0;
    for (const char *c = name; *c; c++) {
        if (is_control(c))
            return fs_node_fail(place, "a name must not have control characters");
        characters += ((unsigned char)*c & 0xC0) != 0x80;
    }
    return (characters > 0 && characters <= FS_MAX_NAME) ||
           fs_node_fail(place, "a name must have 1 to %d characters", FS_MAX_NAME);
}

bool fs_node_map(const fs_node *node)
{
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value)
        if (!fs_name_check(&(fs_node){value, node, key, 0, node->arena}, key))
            return false;
    return is_object(node);
}

bool fs_node_list(const fs_node *node)
{
    return !node->json || json_is_array(node->json) ||
           fs_node_fail(node, "must be a list in square brackets");
}

bool fs_node_flag(const fs_node *node, bool *out)
{
    if (!node->json)
        return true;
    *out = json_is_true(node->json);
    return json_is_boolean(node->json) || fs_node_fail(node, "must be true or false");
}

bool fs_node_name(const fs_node *node, const char **out)
{
    if (!node->json)
        return true;
    *out = json_string_value(node->json);
    return *out ? fs_name_check(node, *out) : fs_node_fail(node, "must be a name in quotes");
}

bool fs_node_required_name(const fs_node *node, const char **out)
{
    return fs_node_required(node) && fs_node_name(node, out);
}

bool fs_node_choice(const fs_node *node, const char *words, int *out)
{
    if (!node->json)
        return true;
    const char *given = json_string_value(node->json);
    char word[MAX_WORD];
    *out = 0;
    for (const char *rest = words; given && *rest; ++*out) {
        rest = take_word(rest, word);
        if (fs_same_word(given, word))
            return true;
    }
    return fs_node_fail(node, "must be one of %s", words);
}

bool fs_node_names(const fs_node *node, fs_names *out)
{
    if (!node->json)
        return true;
    size_t count = json_array_size(node->json);
    const char **items = FS_NEW(node->arena, const char *, count);
    if (!items || !fs_node_list(node))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!fs_node_name(FS_AT(node, i), &items[i]))
            return false;
    FS_SORT(items, count);

    *out = (fs_names){.items = items, .given = true};
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(items[i], items[i - 1]) != 0)
            items[out->count++] = items[i];
    return true;
}

bool fs_node_number(const fs_node *node, double min, double max, double *out)
{
    if (!node->json)
        return true;
    *out = json_number_value(node->json);
    return (json_is_number(node->json) && *out >= min && *out <= max) ||
           fs_node_fail(node, "must be a number from %.15g to %.15g", min, max);
}

bool fs_node_whole(const fs_node *node, double min, double max, int64_t *out)
{
    if (!node->json)
        return true;
    double value = json_number_value(node->json);
    if (!json_is_number(node->json) || value < min || value > max || value != floor(value))
        return fs_node_fail(node, "must be a whole number from %.15g to %.15g", min, max);
    *out = (int64_t)value;
    return true;
}

bool fs_names_has(const fs_names *names, const char *name)
{
    return FS_FIND(names->items, names->count, name) != NULL;
}
