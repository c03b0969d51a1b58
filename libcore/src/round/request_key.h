/* Which waiting requests are alike. Those with the same key stand in one line and share a verdict.
 */
#ifndef FS_ROUND_REQUEST_KEY_H
#define FS_ROUND_REQUEST_KEY_H

#include "cloud/cloud.h"

/* False if the request is like no other. */
bool fs_request_has_key(const fs_request_state *request);

uint64_t fs_request_key_hash(const fs_request_state *request);
bool fs_request_keys_equal(const fs_request_state *a, const fs_request_state *b);

#endif
