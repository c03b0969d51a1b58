/* Where a policy does not match its cloud. */
#ifndef FS_REPORT_WARNINGS_H
#define FS_REPORT_WARNINGS_H

#include "cloud/cloud.h"

/* Appends sentences to a list. Fails only for lack of memory. */
bool fs_warnings_write(const fs_cloud *cloud, json_t *warnings);

#endif
