/* Where a policy does not match its cloud. */
#ifndef FS_REPORT_WARNINGS_H
#define FS_REPORT_WARNINGS_H

#include "cloud/cloud.h"

/* Appends each warning to `sentences`. Unless `details` is NULL, it also gets an object with the
 * warning's "code", "text" and fields. Fails only for lack of memory. */
bool fs_warnings_write(const fs_cloud *cloud, json_t *sentences, json_t *details);

#endif
