#include "units.h"

#include "names.h"
#include "ratio.h"

#include <string.h>

#define MAX_SECONDS 1000000000L
#define WHOLE ((fs_wide)100 * FS_MILLION)

/* Placement's own classes, sorted. A limit on a misspelt class would silently limit nothing. */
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

/* <ctype.h> would depend on the process's locale. */
static char upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Reads a decimal such as "12.5" in millionths. Returns the text after it, or NULL. */
static const char *parse_decimal(const char *text, int64_t *millionths)
{
    text = skip_spaces(text);
    if (!is_digit(*text))
        return NULL;
    int64_t value = 0;
    for (; is_digit(*text); text++) {
        value = value * 10 + (*text - '0');
        if (value > MAX_SECONDS)
            return NULL;
    }
    value *= FS_MILLION;
    if (text[0] == '.' && is_digit(text[1])) {
        text++;
        for (int64_t place = FS_MILLION / 10; is_digit(*text); text++, place /= 10)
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
    do {
        int64_t amount;
        text = parse_decimal(text, &amount);
        /* A bare number is seconds, but the 30 of "1h30" would be a guess. */
        if (!text || (!*text && !first))
            return false;
        const char *unit = *text ? strchr(units, upper(*text++)) : units;
        if (!unit)
            return false;
        total += (fs_wide)amount * lengths[unit - units];
        if (total > (fs_wide)MAX_SECONDS * FS_MILLION)
            return false;
        text = skip_spaces(text);
        first = false;
    } while (*text);
    *seconds = (int64_t)((total + FS_MILLION - 1) / FS_MILLION);
    return true;
}

bool fs_node_duration(const fs_node *node, int64_t *seconds)
{
    if (!json_is_string(node->json))
        return fs_node_whole(node, 1, MAX_SECONDS, seconds);
    return (fs_duration_parse(json_string_value(node->json), seconds) && *seconds > 0) ||
           fs_node_fail(node, "must be a time above 0, such as \"90s\", \"10m\", \"6h\" or \"7d\"");
}

bool fs_node_class(const fs_node *node, char name[FS_MAX_NAME + 1])
{
    size_t length = 0;
    for (const char *c = node->key; *c; c++) {
        char letter = upper(*c);
        if (length == FS_MAX_NAME ||
            !(is_digit(letter) || letter == '_' || (letter >= 'A' && letter <= 'Z')))
            return fs_node_fail(node, "a resource class has only letters, digits and underscores");
        name[length++] = letter;
    }
    name[length] = '\0';
    return true;
}

static bool read_quantity(const fs_node *node, fs_quantity *out)
{
    char name[FS_MAX_NAME + 1];
    if (!fs_node_class(node, name))
        return false;
    if (strncmp(name, "CUSTOM_", strlen("CUSTOM_")) != 0 &&
        !FS_FIND(STANDARD_CLASSES, sizeof STANDARD_CLASSES / sizeof *STANDARD_CLASSES, name))
        return fs_node_fail(node, "is not a Placement resource class, such as VCPU, PCPU, "
                                  "MEMORY_MB, DISK_GB, VGPU or CUSTOM_...");
    out->name = fs_arena_copy(node->arena, name);
    if (!out->name)
        return false;

    out->percent = json_is_string(node->json);
    if (!out->percent)
        return fs_node_whole(node, 0, FS_MAX_AMOUNT, &out->value);
    const char *rest = parse_decimal(json_string_value(node->json), &out->value);
    return (rest && *rest == '%' && !*skip_spaces(rest + 1) && out->value <= WHOLE) ||
           fs_node_fail(node, "must be a whole number without quotes, or a percentage up to 100 "
                              "such as \"12.5%%\"");
}

bool fs_node_quantities(const fs_node *node, fs_quantities *out)
{
    out->items = FS_NEW(node->arena, fs_quantity, json_object_size(node->json));
    if (!out->items || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value)
        if (!read_quantity(FS_KEY(node, key), &out->items[out->count++]))
            return false;
    const char *twice = FS_SORT(out->items, out->count);
    return !twice || fs_node_fail(node, "names %s twice", twice);
}

int64_t fs_quantity_ceil(const fs_quantity *quantity, int64_t capacity)
{
    if (!quantity->percent)
        return quantity->value;
    return (int64_t)(((fs_wide)capacity * quantity->value + WHOLE - 1) / WHOLE);
}
