#include "policy/minutes.h"

bool fs_node_stored_duration(const fs_node *node, int64_t least, int64_t *seconds)
{
    return (fs_node_has_capital_m(node) &&
            fs_duration_parse(json_string_value(node->json), seconds) && *seconds >= least) ||
           fs_node_duration(node, least, seconds);
}
