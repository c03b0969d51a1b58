/* The deficits, as the next snapshot gives them back. */
#ifndef FS_REPORT_DEFICITS_H
#define FS_REPORT_DEFICITS_H

#include "cloud/cloud.h"
#include "json/writer.h"

/* Writes the plan's key `deficits`. */
void fs_deficits_write(fs_cloud *cloud, fs_output *output);

#endif
