#include "cloud/preemptible.h"

fs_tenant *fs_tenant_add(fs_host *host, const fs_claim *claim, const fs_seat *seat, fs_job *heir)
{
    fs_pool *pool = host->pool;
    fs_tenant *tenant = FS_NEW(pool->cloud->arena, fs_tenant, 1);
    if (!tenant)
        return NULL;
    *tenant = (fs_tenant){.claim = claim, .seat = seat, .host = host, .next = host->tenants};
    for (size_t i = 0; i < claim->resources.count; i++) {
        const fs_amount *amount = &claim->resources.items[i];
        if (pool->capacity[amount->class])
            tenant->size += (double)amount->value / (double)pool->capacity[amount->class];
    }
    if (heir && heir->request->kept.count) {
        tenant->leaving_for = heir;
        tenant->next_victim = heir->victims;
        heir->victims = tenant;
    }
    tenant->number = pool->cloud->tenants_made++;
    pool->tenant_count++;
    return host->tenants = tenant;
}

void fs_tenant_remove(fs_tenant *tenant)
{
    fs_tenant **link = &tenant->host->tenants;
    while (*link != tenant)
        link = &(*link)->next;
    *link = tenant->next;
    tenant->host->pool->tenant_count--;
}
