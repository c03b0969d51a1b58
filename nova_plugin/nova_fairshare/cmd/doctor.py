"""Checks a deployment against the nova.conf that this process has read."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare import keystone
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, records, schema
from nova_fairshare.nova_compat import checks, deployment, rpc
from nova_fairshare.policy import file as policy_file
from nova_fairshare.policy import names
from nova_fairshare.waiting import vault

FILTER = "nova_fairshare.filters.FairShareFilter"
WEIGHERS = ("nova_fairshare.weights.FairShareWeigher", "nova_fairshare.weights.PackingWeigher")
ANSWER_SECONDS = 10


class Finding(NamedTuple):
    check: str
    problem: str
    fix: str


def check_plugins() -> Iterator[Finding]:
    options = CONF.filter_scheduler
    if FILTER not in options.available_filters:
        yield Finding(
            "filter",
            "FairShareFilter is not available to the scheduler.",
            f"Add the line available_filters = {FILTER} to [filter_scheduler], beside one for "
            "nova.scheduler.filters.all_filters.",
        )
    if options.enabled_filters[-1:] != ["FairShareFilter"]:
        state = "not last" if "FairShareFilter" in options.enabled_filters else "not enabled"
        yield Finding(
            "filter",
            f"FairShareFilter is {state}.",
            "End [filter_scheduler] enabled_filters with FairShareFilter.",
        )
    for weigher in WEIGHERS:
        if weigher not in options.weight_classes:
            yield Finding(
                "weigher",
                f"{weigher.rpartition('.')[2]} is not loaded.",
                f"Add {weigher} to [filter_scheduler] weight_classes.",
            )


def check_packing() -> Iterator[Finding]:
    ours = CONF.fairshare
    if (size := CONF.filter_scheduler.host_subset_size) > 1:
        yield Finding(
            "host_subset_size",
            f"Nova picks at random among the best {size} hosts, which defeats packing.",
            "Set [filter_scheduler] host_subset_size = 1.",
        )
    spreading = deployment.spreading_multipliers()
    if ours.packing_weight_multiplier / 2 <= (rivals := sum(spreading.values())):
        listed = ", ".join(f"{name} {value:g}" for name, value in spreading.items())
        yield Finding(
            "multipliers",
            f"Nova's spreading weighers ({listed}) can outweigh packing.",
            f"Raise [fairshare] packing_weight_multiplier above {2 * rivals:g}, or lower those.",
        )
    if ours.fairshare_weight_multiplier < 7 * ours.packing_weight_multiplier:
        yield Finding(
            "multipliers",
            "Packing can outweigh the hosts that a round plans or leaves to a server group.",
            "Set [fairshare] fairshare_weight_multiplier to ten times packing_weight_multiplier.",
        )


def check_waiting() -> Iterator[Finding]:
    if not (max_wait := CONF.fairshare.max_wait):
        return
    if 0 < CONF.instance_build_timeout <= max_wait + CONF.fairshare.start_timeout:
        yield Finding(
            "instance_build_timeout",
            "Nova counts this from the request, so it can fail a server that has waited.",
            "Set instance_build_timeout = 0 on the compute nodes, or well above max_wait.",
        )
    if not (CONF.service_user.send_service_user_token and CONF.service_user.auth_type):
        yield Finding(
            "service_token",
            "Nova sends no service token, so a request without a trust cannot outwait its own.",
            "Fill in [service_user] with send_service_user_token = true, on controllers and "
            "compute nodes.",
        )
    try:
        vault.Vault(CONF.fairshare.key_file)
    except vault.VaultError as error:
        problem, _, fix = str(error).partition(". Make")
        yield Finding("key", f"{problem}.", f"Make{fix}")


def check_conductors() -> Iterator[Finding]:
    if not CONF.fairshare.max_wait:
        return
    wrapped = rpc.are_all_wrapped(deployment.conductor_calls(), ANSWER_SECONDS)
    if not wrapped:
        problem = (
            "No conductor answers."
            if wrapped is None
            else "A conductor lacks the wrapper, so the requests that it takes cannot wait."
        )
        yield Finding(
            "conductor",
            problem,
            "Run fairshare-nova-conductor in place of every top-level nova-conductor, or set "
            "max_wait = 0.",
        )


def check_policy() -> Iterator[Finding]:
    try:
        policy = policy_file.read_file()
    except ValueError as error:
        yield Finding(
            "policy",
            f"{CONF.fairshare.policy_file}: {error}",
            "Correct the file. Until then the last good policy stays in force.",
        )
        return
    for warning in policy.plan(deployment.hosts_by_aggregate())["warnings"]:
        if "aggregate" in warning:
            yield Finding(
                "aggregate",
                f"{warning}.",
                "Compare the policy with 'openstack aggregate list --long'.",
            )
    try:
        for kind, text in sorted(set(names.mentioned(policy.document))):
            if not policy_file.look_up(kind, text):
                yield Finding(
                    kind[:-1],
                    f"Keystone has no {kind[:-1]} {text!r}, or will not show it to Nova's service "
                    "user.",
                    "Give its id, or name@domain outside the default domain. See 'openstack "
                    f"{kind[:-1]} list'.",
                )
    except ConnectionError as error:
        yield Finding(
            "keystone",
            f"Keystone cannot be asked: {error}",
            "Check [service_user] and [placement].",
        )


def _check_ledger(connection: sa.Connection) -> Iterator[Finding]:
    if not schema.is_current(connection):
        yield Finding(
            "schema", "The tables are missing or behind.", "Run 'nova-fairshare db sync'."
        )
        return
    if records.control(connection).lease_until < time.time():
        yield Finding(
            "queue", "No queue service is running.", "Start nova-fairshare-queue, and see its log."
        )
    for warning in records.note(connection, "warnings", []):
        if "aggregate" not in warning:
            yield Finding("capacity", f"{warning}.", "Bring hosts back, or correct the policy.")


def check_ledger() -> Iterator[Finding]:
    try:
        yield from database.Database(CONF).read(lambda connection: list(_check_ledger(connection)))
    except (database.NotConfigured, *database.ERRORS) as error:
        yield Finding(
            "database",
            f"The tables cannot be read: {error}",
            "Check the connection in [fairshare_database] or [api_database].",
        )


def check_nova() -> Iterator[Finding]:
    fix = f"Use Nova {deployment.TESTED[0]} to {deployment.TESTED[-1]}, or a later nova-fairshare."
    if (release := deployment.nova_release()) not in deployment.TESTED:
        yield Finding("nova", f"nova-fairshare has not been tested with Nova {release}.", fix)
    try:
        checks.verify()
    except checks.UnsupportedNova as error:
        yield Finding("nova", f"{error}.", fix)


def examine() -> Iterator[Finding]:
    for check in (
        check_nova,
        check_plugins,
        check_packing,
        check_waiting,
        check_ledger,
        check_policy,
        check_conductors,
    ):
        try:
            yield from check()
        except (*database.ERRORS, keystone.ERRORS) as error:
            name = check.__name__.removeprefix("check_")
            yield Finding(
                name,
                f"This could not be checked: {error}",
                "Run it with the conductor's nova.conf, while Nova's databases are up.",
            )
