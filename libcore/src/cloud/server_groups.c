#include "cloud/server_groups.h"

#include "base/sorted.h"

struct fs_stay {
    fs_host *host;
    int64_t members;
    struct fs_stay *next;
};

bool fs_company_init(fs_cloud *cloud, fs_company *company, const fs_server_group *facts)
{
    *company = (fs_company){facts, facts->size, .is_young = facts->age < FS_YOUNG_SECONDS};
    for (size_t i = 0; i < facts->members.count; i++)
        if (!fs_company_add(company, &cloud->hosts[facts->members.hosts[i]], 1))
            return false;
    return true;
}

bool fs_company_add(fs_company *company, fs_host *host, int64_t members)
{
    struct fs_stay *stay = company->stays;
    while (stay && stay->host != host)
        stay = stay->next;
    if (!stay) {
        stay = FS_NEW(host->pool->cloud->arena, struct fs_stay, 1);
        if (!stay)
            return false;
        *stay = (struct fs_stay){host, 0, company->stays};
        company->stays = stay;
    }
    stay->members += members;
    company->members += members;
    return true;
}

void fs_company_shelter(const fs_company *company, int change)
{
    bool is_complete = company->size && company->members >= company->size;
    if (fs_company_affinity(company) <= 0 || !company->is_young || is_complete)
        return;
    for (const struct fs_stay *stay = company->stays; stay; stay = stay->next)
        if (stay->members) {
            stay->host->shelters += change;
            fs_host_changed(stay->host);
        }
}

void fs_company_expect(fs_company *company, int64_t count)
{
    if (!company || count < 2)
        return;
    int64_t size = FS_MAX(company->size, company->members + count);
    fs_company_shelter(company, -1);
    company->size = FS_MIN(size, FS_MAX_WAITING_SERVERS);
    fs_company_shelter(company, 1);
}

void fs_company_show(const fs_company *company)
{
    for (const struct fs_stay *stay = company ? company->stays : NULL; stay; stay = stay->next) {
        stay->host->company = company;
        stay->host->members = stay->members;
    }
}

int64_t fs_company_members(const fs_company *company, const fs_host *host)
{
    return company && host->company == company ? host->members : 0;
}

int fs_company_affinity(const fs_company *company)
{
    if (!company)
        return 0;
    fs_affinity affinity = company->facts->affinity;
    return affinity == FS_TOGETHER || affinity == FS_RATHER_TOGETHER ? 1 : -1;
}

bool fs_company_is_strict(const fs_company *company)
{
    return company &&
           (company->facts->affinity == FS_TOGETHER || company->facts->affinity == FS_APART);
}

bool fs_company_draws_to(const fs_company *company, const fs_pool *pool)
{
    if (fs_company_affinity(company) <= 0)
        return false;
    for (const struct fs_stay *stay = company->stays; stay; stay = stay->next)
        if (stay->members && stay->host->pool == pool)
            return true;
    return false;
}
