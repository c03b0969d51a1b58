#include "cloud/charge.h"

#include "base/sorted.h"
#include "cloud/credits.h"
#include "cloud/fair_share.h"
#include "cloud/guarantee.h"
#include "cloud/spans.h"

bool fs_is_prepaid(const fs_booking_state *booking, const fs_server_spec *spec)
{
    if (!booking || !booking->user)
        return false;
    fs_amount items[FS_MAX_CLASSES];
    fs_server_spec booked = {.resources.items = items, .price_factor = FS_MILLION};
    for (size_t i = 0; i < spec->resources.count; i++)
        if (fs_booking_holds(booking, spec->resources.items[i].class))
            items[booked.resources.count++] = spec->resources.items[i];
    return fs_cost(&booking->pool->policy->price, spec) <=
           fs_cost(&booking->pool->policy->price, &booked);
}

int64_t fs_run_cost(const fs_run *run)
{
    return fs_cost(&run->pool->policy->price, run->spec);
}

/* Room inside an idle guarantee was never spare. But a reservation that has counted on it is pushed
 * out into room that was. */
static void charge_spans(const fs_run *run, const fs_group_usage *leaf, int64_t times)
{
    const fs_amounts *resources = &run->spec->resources;
    for (size_t k = 0; run->pool->spans && k < resources->count; k++) {
        size_t c = resources->items[k].class;
        int64_t more = fs_booking_holds(run->booking, c) ? 0 : times * resources->items[k].value;
        int64_t growth = fs_committed_growth(leaf, NULL, FS_UNLENT, c, more);
        int64_t pushed = 0;
        for (fs_span *span = run->pool->spans; more && span; span = span->next) {
            size_t i =
                span->has_total && fs_span_meets(span, run) ? fs_span_item(span, c) : FS_ABSENT;
            if (i == FS_ABSENT)
                continue;
            int64_t shared = growth == more ? 0 : fs_span_shared_growth(span, leaf, c, more);
            int64_t *left = &span->guarantee_spare[i];
            int64_t taken = shared ? shared - growth : 0;
            pushed += FS_MAX(taken - *left, 0) - FS_MAX(-*left, 0);
            *left -= taken;
            span->total_spare[i] -= growth + pushed;
        }
    }
}

void fs_pool_charge(const fs_run *run, int64_t times)
{
    const fs_amounts *resources = &run->spec->resources;
    fs_pool *pool = run->pool;
    fs_group_usage *leaf = pool->usages[run->owner->group];
    const fs_member *member = &pool->members[run->owner->index];
    int64_t cost = fs_run_cost(run);
    if (cost)
        fs_credits_add(run->owner, (fs_wide)cost * times,
                       run->has_paid || fs_is_prepaid(run->booking, run->spec)
                           ? 0
                           : (fs_wide)fs_budget_due(cost, run->spec->paid) * times);
    for (fs_user_usage *limited = member->limited; limited; limited = limited->above)
        fs_amounts_add(resources, times, limited->charged);
    for (fs_group_usage *usage = leaf; usage; usage = usage->parent) {
        fs_amounts_add(resources, times, usage->charged);
        if (!run->is_down)
            fs_amounts_add(resources, times, usage->used);
        if (!run->is_down && run->booking)
            fs_amounts_add(resources, times, usage->booked);
        if (!run->is_down && run->booking && run->booking->user)
            fs_amounts_add(resources, times, usage->self_booked);
        usage->has_standing = false;
    }
    if (run->is_down)
        return;
    charge_spans(run, leaf, times);
    fs_amounts_add(resources, times, pool->used);
    fs_amounts_add(resources, times, member->used);
    fs_member_changed(pool, run->owner, true);
    fs_share_of_user(pool, run->owner);
    for (size_t i = 0; i < resources->count; i++)
        fs_committed_add(pool, leaf, resources->items[i].class, resources->items[i].value * times);
}

void fs_run_try_charge(const fs_run *run, int64_t times)
{
    if (!run->is_stand_in)
        fs_pool_charge(run, times);
    if (!run->host)
        return;
    run->host->servers += times;
    fs_amounts_add(&run->spec->resources, times, run->host->used);
    fs_host_spans_charge(run, times);
}

void fs_run_charge(const fs_run *run, int64_t times)
{
    fs_run_try_charge(run, times);
    if (run->host)
        fs_host_changed(run->host, times < 0);
}
