"""Doctor's checks of the scheduler's settings."""

from collections.abc import Iterator

import oslo_messaging

from nova_fairshare.cmd.findings import Finding
from nova_fairshare.engine import Document
from nova_fairshare.nova_compat import deployment, host_filters, rpc

FILTER = "nova_fairshare.filters.FairShareFilter"
WEIGHERS = ("nova_fairshare.weights.FairShareWeigher", "nova_fairshare.weights.PackingWeigher")
TENANTS_IN_PLACEMENT = "limit_tenants_to_placement_aggregate"
ANSWER_SECONDS = 10


def check_plugins(options: Document) -> Iterator[Finding]:
    if FILTER not in options["available_filters"]:
        yield Finding(
            "filter",
            "filter_unavailable",
            "FairShareFilter is not available to the scheduler.",
            f"Add the line available_filters = {FILTER} to [filter_scheduler], beside one for "
            "nova.scheduler.filters.all_filters.",
        )
    if options["enabled_filters"][-1:] != ["FairShareFilter"]:
        is_enabled = "FairShareFilter" in options["enabled_filters"]
        yield Finding(
            "filter",
            "filter_not_last" if is_enabled else "filter_not_enabled",
            f"FairShareFilter is not {'last' if is_enabled else 'enabled'}.",
            "End [filter_scheduler] enabled_filters with FairShareFilter.",
        )
    for weigher in WEIGHERS:
        if weigher not in options["weight_classes"]:
            yield Finding(
                "weigher",
                "weigher_missing",
                f"{weigher.rpartition('.')[2]} is not loaded.",
                f"Add {weigher} to [filter_scheduler] weight_classes.",
                {"weigher": weigher},
            )


def check_packing(options: Document) -> Iterator[Finding]:
    if (size := options["host_subset_size"]) > 1:
        yield Finding(
            "host_subset_size",
            "host_subset_size",
            f"Nova picks at random among the best {size} hosts, which defeats packing.",
            "Set [filter_scheduler] host_subset_size = 1.",
            {"size": size},
        )
    spreading = deployment.spreading_multipliers(options)
    if options["packing_weight_multiplier"] / 2 <= (rivals := sum(spreading.values())):
        listed = ", ".join(f"{name} {value:g}" for name, value in spreading.items())
        yield Finding(
            "multipliers",
            "spreading_outweighs_packing",
            f"Nova's spreading weighers ({listed}) can outweigh packing.",
            f"Raise [fairshare] packing_weight_multiplier above {2 * rivals:g}, or lower those.",
            {"multipliers": spreading},
        )
    if options["fairshare_weight_multiplier"] < 7 * options["packing_weight_multiplier"]:
        yield Finding(
            "multipliers",
            "packing_outweighs_plan",
            "Packing can outweigh the hosts that a round plans or leaves to a server group.",
            "Set [fairshare] fairshare_weight_multiplier to ten times packing_weight_multiplier.",
        )


def check_filters(options: Document) -> Iterator[Finding]:
    """An operator who replaces `enabled_filters`, and does not append, drops the cloud's own."""
    for name, user in deployment.filters_in_use().items():
        is_replaced = name == "AggregateMultiTenancyIsolation" and options[TENANTS_IN_PLACEMENT]
        if name not in options["enabled_filters"] and not is_replaced:
            yield Finding(
                "filter",
                "filter_dropped",
                f"{name} is not enabled, although {user} relies on it.",
                "Put it back in [filter_scheduler] enabled_filters, before FairShareFilter.",
                {"filter": name},
            )


def check_scheduler() -> Iterator[Finding]:
    """The running scheduler's settings may differ from those in this nova.conf."""
    try:
        options = rpc.ask_scheduler("hosts", ANSWER_SECONDS, servers=[])["settings"]
    except oslo_messaging.MessagingException:
        options = host_filters.settings()
        yield Finding(
            "scheduler",
            "scheduler_silent",
            "No scheduler with FairShareFilter answers, so nothing is preempted or reserved.",
            "Enable the filter and restart nova-scheduler, also after an upgrade.",
        )
    for check in (check_plugins, check_packing, check_filters):
        yield from check(options)
