#include "report/warning_list.h"

bool fs_warn(const fs_warning_list *warnings, const char *code, json_t *text, json_t *fields)
{
    json_t *detail = json_pack("{s:s, s:o}", "code", code, "text", text);
    bool ok = !json_object_update(detail, fields) &&
              !json_array_append(warnings->sentences, text) &&
              !(warnings->details && json_array_append(warnings->details, detail));
    json_decref(detail);
    json_decref(fields);
    return ok;
}
