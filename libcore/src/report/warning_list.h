/* Warnings as sentences, and as codes with fields for programs. */
#ifndef FS_REPORT_WARNING_LIST_H
#define FS_REPORT_WARNING_LIST_H

#include <jansson.h>
#include <stdbool.h>

typedef struct {
    json_t *sentences;
    json_t *details; /* may be NULL */
} fs_warning_list;

/* Releases `text` and `fields`. NULL for either counts as a lack of memory. */
bool fs_warn(const fs_warning_list *warnings, const char *code, json_t *text, json_t *fields);

#endif
