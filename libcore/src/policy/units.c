#include "policy/units.h"

#include "base/dates.h"
#include "base/ratio.h"
#include "base/sorted.h"

#include <math.h>
#include <string.h>

#define WHOLE ((fs_wide)100 * FS_MILLION)

/* Placement's own classes. A limit on a misspelt class would silently limit nothing. */
static const char *const STANDARD_CLASSES[] = {
    "DISK_GB",
    "FPGA",
    "IPV4_ADDRESS",
    "MEMORY_MB",
    "MEM_ENCRYPTION_CONTEXT",
    "NET_BW_EGR_KILOBIT_PER_SEC",
    "NET_BW_IGR_KILOBIT_PER_SEC",
    "NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC",
    "NET_PACKET_RATE_IGR_KILOPACKET_PER_SEC",
    "NET_PACKET_RATE_KILOPACKET_PER_SEC",
    "NUMA_CORE",
    "NUMA_MEMORY_MB",
    "NUMA_SOCKET",
    "NUMA_THREAD",
    "PCI_DEVICE",
    "PCPU",
    "PGPU",
    "SRIOV_NET_VF",
    "VCPU",
    "VGPU",
    "VGPU_DISPLAY_HEAD",
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Reads a decimal such as "12.5" in millionths. Returns the text after it, or NULL. */
static const char *parse_decimal(const char *text, int64_t *millionths)
{
    text = skip_spaces(text);
    if (!fs_is_digit(*text))
        return NULL;
    int64_t value = 0;
    for (; fs_is_digit(*text); text++) {
        value = value * 10 + (*text - '0');
        if (value > FS_MAX_DURATION)
            return NULL;
    }
    value *= FS_MILLION;
    if (text[0] == '.' && fs_is_digit(text[1])) {
        text++;
        for (int64_t place = FS_MILLION / 10; fs_is_digit(*text); text++, place /= 10)
            value += (*text - '0') * place;
    }
    *millionths = value;
    return skip_spaces(text);
}

bool fs_duration_parse(const char *text, int64_t *seconds)
{
    static const char units[] = "SMHDW";
    static const int64_t lengths[] = {1, 60, 3600, 86400, 604800};
    fs_wide total = 0;
    bool first = true;
    double clock;
    if (fs_clock_time_parse(text, false, &clock)) { /* as Slurm writes it */
        *seconds = (int64_t)ceil(fmin(clock, FS_MAX_DURATION));
        return clock <= FS_MAX_DURATION;
    }
    do {
        int64_t amount;
        text = parse_decimal(text, &amount);
        /* A bare number is seconds, but the 30 of "1h30" would be a guess. */
        if (!text || (!*text && !first))
            return false;
        const char *unit = *text ? strchr(units, fs_upper(*text++)) : units;
        if (!unit)
            return false;
        total += (fs_wide)amount * lengths[unit - units];
        if (total > (fs_wide)FS_MAX_DURATION * FS_MILLION)
            return false;
        text = skip_spaces(text);
        first = false;
    } while (*text);
    *seconds = (int64_t)((total + FS_MILLION - 1) / FS_MILLION);
    return true;
}

bool fs_node_has_capital_m(const fs_node *node)
{
    const char *text = json_string_value(node->json);
    int64_t seconds;
    return text && strchr(text, 'M') && fs_duration_parse(text, &seconds);
}

bool fs_node_duration(const fs_node *node, int64_t least, int64_t *seconds)
{
    if (fs_node_has_capital_m(node))
        return fs_node_fail(node, "a capital M is " FS_AMBIGUOUS);
    if (!json_is_string(node->json))
        return fs_node_whole(node, (double)least, FS_MAX_DURATION, seconds);
    return (fs_duration_parse(json_string_value(node->json), seconds) && *seconds >= least) ||
           fs_node_fail(node, "must be a time%s, such as \"90s\", \"10m\", \"6h\" or \"7d\"",
                        least ? " above 0" : "");
}

bool fs_node_millionths(const fs_node *node, double min, double max, int64_t *out)
{
    double value = 0;
    if (!fs_node_number(node, min, max, &value))
        return false;
    if (node->json)
        *out = llround(value * FS_MILLION);
    return true;
}

bool fs_node_part(const fs_node *node, double *out)
{
    if (!node->json)
        return true;
    int64_t value = 0;
    const char *text = json_string_value(node->json);
    const char *rest = text ? parse_decimal(text, &value) : NULL;
    *out = text ? (double)value / (double)WHOLE : json_number_value(node->json);
    return (text ? rest && *rest == '%' && !*skip_spaces(rest + 1) && value <= WHOLE
                 : json_is_number(node->json) && *out >= 0 && *out < 1) ||
           fs_node_fail(node, "must be a percentage up to 100, such as \"2%%\"");
}

size_t fs_class_find(const fs_classes *classes, const char *name)
{
    size_t i = 0;
    while (i < classes->count &&
           (*classes->names[i] != *name || strcmp(classes->names[i], name) != 0))
        i++;
    return i;
}

bool fs_node_class(const fs_node *node, fs_classes *classes, size_t *class)
{
    char name[FS_MAX_NAME + 1];
    size_t length = 0;
    for (const char *c = node->key; *c; c++) {
        char letter = fs_upper(*c);
        if (length == FS_MAX_NAME ||
            !(fs_is_digit(letter) || letter == '_' || (letter >= 'A' && letter <= 'Z')))
            return fs_node_fail(node, "a resource class has only letters, digits and underscores");
        name[length++] = letter;
    }
    name[length] = '\0';
    *class = fs_class_find(classes, name);
    if (*class < classes->count)
        return true;
    if (*class == FS_MAX_CLASSES)
        return fs_node_fail(node, "more than the limit of %d resource classes", FS_MAX_CLASSES);
    classes->names[*class] = fs_arena_copy(node->arena, name);
    return classes->names[classes->count++] != NULL;
}

bool fs_class_is_known(const char *name)
{
    static const char custom[] = "CUSTOM_";
    size_t same = 0;
    while (custom[same] && fs_upper(name[same]) == custom[same])
        same++;
    for (size_t i = 0; i < FS_COUNT(STANDARD_CLASSES); i++)
        if (fs_same_word(name, STANDARD_CLASSES[i]))
            return true;
    return !custom[same];
}

bool fs_node_known_class(const fs_node *node, fs_classes *classes, size_t *class)
{
    return fs_node_class(node, classes, class) &&
           (fs_class_is_known(node->key) ||
            fs_node_fail(node, "is not a Placement resource class, such as VCPU, PCPU, "
                               "MEMORY_MB, DISK_GB, VGPU or CUSTOM_..."));
}

int64_t fs_class_mebibytes(const char *name)
{
    return !strcmp(name, "DISK_GB") ? 1024 : strstr(name, "MEMORY_MB") != NULL;
}

int64_t fs_unit_mebibytes(const char *unit)
{
    static const char letters[] = "MGTP";
    const char *letter = *unit ? strchr(letters, fs_upper(*unit++)) : NULL;
    if (fs_upper(unit[0]) == 'I' && fs_upper(unit[1]) == 'B')
        unit++;
    unit += fs_upper(*unit) == 'B';
    return letter && !*skip_spaces(unit) ? INT64_C(1) << (10 * (letter - letters)) : 0;
}

/* Turns `out->value`, in millionths of `unit`, into the units of the class. */
static bool read_size(const fs_node *node, const char *unit, fs_quantity *out)
{
    int64_t own_unit = fs_class_mebibytes(out->name);
    if (!own_unit)
        return fs_node_fail(node, "is not measured in bytes");
    fs_wide size = (fs_wide)out->value * fs_unit_mebibytes(unit);
    fs_wide step = (fs_wide)own_unit * FS_MILLION;
    out->value = (int64_t)(size / step);
    return (size % step == 0 && out->value <= (int64_t)FS_MAX_AMOUNT) ||
           fs_node_fail(node, "must come to a whole number of %s, up to %.15g",
                        own_unit > 1 ? "GiB" : "MiB", FS_MAX_AMOUNT);
}

static bool read_quantity(const fs_node *node, fs_classes *classes, fs_quantity *out)
{
    if (!fs_node_known_class(node, classes, &out->class))
        return false;
    out->name = classes->names[out->class];
    if (!json_is_string(node->json))
        return fs_node_whole(node, 0, FS_MAX_AMOUNT, &out->value);
    const char *rest = parse_decimal(json_string_value(node->json), &out->value);
    if (rest && fs_unit_mebibytes(rest))
        return read_size(node, rest, out);
    out->percent = true;
    return (rest && *rest == '%' && !*skip_spaces(rest + 1) && out->value <= WHOLE) ||
           fs_node_fail(node, "must be a whole number without quotes, or a percentage up to 100 "
                              "such as \"12.5%%\", or a size such as \"256GiB\"");
}

bool fs_node_described(const fs_node *node)
{
    const fs_node *description = FS_KEY(node, FS_DESCRIPTION);
    return !description->json || json_is_string(description->json) ||
           fs_node_fail(description, "must be text in quotes");
}

bool fs_node_quantities(const fs_node *node, fs_classes *classes, fs_quantities *out)
{
    out->items = FS_NEW(node->arena, fs_quantity, json_object_size(node->json));
    if (!out->items || !fs_node_map(node) || !fs_node_described(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value)
        if (strcmp(key, FS_DESCRIPTION) != 0 &&
            !read_quantity(FS_KEY(node, key), classes, &out->items[out->count++]))
            return false;
    const char *twice = FS_SORT(out->items, out->count);
    return !twice || fs_node_fail(node, "names %s twice", twice);
}

const fs_quantity *fs_quantities_get(const fs_quantities *quantities, size_t class)
{
    for (size_t i = 0; i < quantities->count; i++)
        if (quantities->items[i].class == class)
            return &quantities->items[i];
    return NULL;
}

static int64_t in_units(const fs_quantity *quantity, int64_t capacity, fs_wide rounding)
{
    if (!quantity->percent)
        return quantity->value;
    return (int64_t)(((fs_wide)capacity * quantity->value + rounding) / WHOLE);
}

int64_t fs_quantity_ceil(const fs_quantity *quantity, int64_t capacity)
{
    return in_units(quantity, capacity, WHOLE - 1);
}

int64_t fs_quantity_floor(const fs_quantity *quantity, int64_t capacity)
{
    return in_units(quantity, capacity, 0);
}
