/* A budget with dated grants: what is spent first, what lapses, and when nothing will be left. */
#ifndef FS_POLICY_GRANTS_H
#define FS_POLICY_GRANTS_H

#include "fairshare.h"

#define FS_MAX_BALANCE 4000000000000000000L /* in millionths; the sum of two fits an int64_t */

typedef enum { FS_GRANT_COMING, FS_GRANT_OPEN, FS_GRANT_OVER } fs_grant_stage;

typedef struct {
    int64_t amount;
    int64_t left; /* once it is over, what has lapsed */
    int64_t from;
    int64_t until; /* or INT64_MAX */
    fs_grant_stage stage;
} fs_grant;

typedef enum {
    FS_ENTRY_CHARGE,
    FS_ENTRY_REFUND,
    FS_ENTRY_REFILL,
    FS_ENTRY_GRANT,
    FS_ENTRY_EXPIRY
} fs_entry_type;

typedef struct {
    int64_t at;
    fs_entry_type type;
    int64_t amount; /* below 0 for a charge */
} fs_entry;

typedef struct {
    fs_budget budget; /* its balance includes what is left of the open grants */
    fs_grant *grants;
    size_t grant_count;
    /* If set, it is told of each refill, and of each entry that a grant makes. */
    void (*record)(void *context, fs_entry entry, const fs_grant *grant);
    void *context;
} fs_credit_account;

/* The next refill, or start or end of a grant; or else INT64_MAX. */
int64_t fs_account_next_change(const fs_credit_account *account);

/* Applies the refills, and the starts and ends of grants, that are due by `until`. */
void fs_account_advance(fs_credit_account *account, int64_t until);

/* Advances to the entry's time and applies it. Returns its amount, or as much as the bounds of a
 * balance allow. */
int64_t fs_account_enter(fs_credit_account *account, fs_entry entry);

/* When the balance will first be used up at a steady rate, or INT64_MAX if not within ten years.
 * This plays the future out on the account, which is of no use afterwards. */
int64_t fs_account_runs_out(fs_credit_account *account, int64_t now, int64_t per_hour);

#endif
