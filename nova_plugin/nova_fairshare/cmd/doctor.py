"""Checks a deployment: the nova.conf that this process has read, and the running services."""

import contextlib
import time
from collections.abc import Iterator

import sqlalchemy as sa
from oslo_config import cfg, types

from nova_fairshare import extra_specs, hints
from nova_fairshare.cmd import doctor_mail, doctor_scheduler
from nova_fairshare.cmd.findings import Check, Finding
from nova_fairshare.conf import CONF, OPTIONS
from nova_fairshare.db import clock, database, records, requests, schema
from nova_fairshare.engine import Document
from nova_fairshare.identity import keystone
from nova_fairshare.nova_compat import checks, deployment, rpc
from nova_fairshare.policy import aggregates, names, renames
from nova_fairshare.policy import file as policy_file
from nova_fairshare.views import ownerless
from nova_fairshare.waiting import deadlines, reasons, vault

AGGREGATE_WARNINGS = ("unknown_aggregate", "host_in_two_pools")
FIXES = {
    "guarantee_without_access": "Add the group to the pool's access list, or drop its guarantee.",
    "guarantee_without_projects": "Give the group a project, or drop its guarantee.",
    "guarantee_under_zero_limit": "Raise that limit, or drop the guarantee.",
    "guarantee_without_cores": "Add VCPU to that guarantee.",
}
POLICY_WARNINGS = (
    *("pool_without_aggregates", "credits_without_price", "guarantees_too_large"),
    *("star_setting_lost", "ambiguous_time", renames.CODE),
)
ANSWER_SECONDS = 10
MAX_CLOCK_OFFSET = 5


def _from_warning(check: str, warning: Document, fix: str) -> Finding:
    fields = {key: value for key, value in warning.items() if key not in ("code", "text")}
    return Finding(check, warning["code"], f"{warning['text']}.", fix, fields)


def check_waiting() -> Iterator[Finding]:
    policy = None
    with contextlib.suppress(ValueError):  # check_policy says so
        policy = policy_file.read_file()
    if not (max_wait := deadlines.allowed(policy, hints.Hints())):
        return
    if 0 < CONF.instance_build_timeout <= max_wait + CONF.fairshare.start_timeout:
        yield Finding(
            "instance_build_timeout",
            "build_timeout_too_short",
            "Nova counts this from the request, so it can fail a server that has waited.",
            f"Set instance_build_timeout = 0 on the compute nodes, or well above max_wait, "
            f"which is {max_wait} s.",
        )
    if not (CONF.service_user.send_service_user_token and CONF.service_user.auth_type):
        yield Finding(
            "service_token",
            "no_service_token",
            "Nova sends no service token, so a request without a trust cannot outwait its own.",
            "Fill in [service_user] with send_service_user_token = true, on controllers and "
            "compute nodes.",
        )
    try:
        vault.Vault(CONF.fairshare.key_file)
    except vault.VaultError as error:
        yield Finding("key", error.code, error.problem, error.fix, error.fields)


def check_conductors() -> Iterator[Finding]:
    if not deadlines.cap():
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
            "no_conductor" if wrapped is None else "conductor_not_wrapped",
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
            "bad_policy",
            f"{CONF.fairshare.policy_file}: {error}",
            "Correct the file. Until then the last good policy stays in force.",
            {"path": CONF.fairshare.policy_file},
        )
        return
    known: aggregates.Known = {}
    with contextlib.suppress(database.NotConfigured, *database.ERRORS):  # check_tables says so
        known = database.Database(CONF).read(lambda db: records.note(db, aggregates.NOTE, {}))
    for warning in policy.plan(deployment.hosts_by_aggregate(known))["warning_details"]:
        if warning["code"] in AGGREGATE_WARNINGS:
            fix = "Compare the policy with 'openstack aggregate list --long'."
            yield _from_warning("aggregate", warning, fix)
    try:
        for kind, text in sorted(set(names.mentioned(policy.document))):
            if not policy_file.look_up(kind, text):
                yield Finding(
                    kind[:-1],
                    f"unknown_{kind[:-1]}",
                    f"Keystone has no {kind[:-1]} {text!r}, or will not show it to Nova's service "
                    "user.",
                    "Give its id, or name@domain outside the default domain. See 'openstack "
                    f"{kind[:-1]} list'.",
                    {"name": text},
                )
    except ConnectionError as error:
        yield Finding(
            "keystone",
            "keystone_unavailable",
            f"Keystone cannot be asked: {error}",
            "Check [service_user] and [placement].",
        )


def check_tables() -> Iterator[Finding]:
    try:
        if not database.Database(CONF).read(schema.is_current):
            yield Finding(
                "schema",
                "schema_behind",
                "The tables are missing or behind.",
                "Run 'nova-fairshare db sync'.",
            )
    except (database.NotConfigured, *database.ERRORS) as error:
        yield Finding(
            "database",
            "database_unavailable",
            f"The tables cannot be read: {error}",
            "Check the connection in [fairshare_database] or [api_database].",
        )


def _check_queue_service(connection: sa.Connection) -> Iterator[Finding]:
    if records.control(connection).lease_until < clock.now():
        yield Finding(
            "queue",
            "no_queue_service",
            "No queue service is running.",
            "Start nova-fairshare-queue, and see its log.",
        )
    if abs(offset := round(clock.now() - time.time())) > MAX_CLOCK_OFFSET:
        problem = f"This host's clock differs from the database's by {abs(offset)} s."
        yield Finding("clock", "clock_differs", problem, "Run NTP on both.", {"seconds": offset})
    if count := sum(each.reason == reasons.WRONG_KEY for each in requests.select_all(connection)):
        yield Finding(
            "key",
            "wrong_key",
            f"A conductor cannot open {count} waiting request(s).",
            "Give every conductor the same key_file, and restart it.",
            {"requests": count},
        )
    for warning in [
        *records.note(connection, "warning_details", []),
        *ownerless.warnings(connection),
    ]:
        if warning["code"] in POLICY_WARNINGS:
            yield _from_warning(
                "policy",
                warning,
                "Correct the policy, and run 'nova-fairshare check --strict' on it.",
            )
        elif warning["code"] not in AGGREGATE_WARNINGS:  # check_policy finds those
            fix = FIXES.get(warning["code"], "Bring hosts back, or correct the policy.")
            yield _from_warning("capacity", warning, fix)


def check_ledger() -> Iterator[Finding]:
    findings = list(check_tables())
    yield from findings or database.Database(CONF).read(
        lambda connection: list(_check_queue_service(connection))
    )


def _times_as_written() -> Iterator[tuple[str, str]]:
    """Each with its place, in nova.conf or in a flavor."""
    raw, numbers = cfg.ConfigOpts(), (it for it in OPTIONS if isinstance(it.type, types.Integer))
    raw.register_opts([cfg.StrOpt(each.name) for each in numbers], "fairshare")
    raw([], default_config_files=CONF.config_file, default_config_dirs=CONF.config_dirs)
    yield from ((f"[fairshare] {name}", text or "") for name, text in raw.fairshare.items())
    for flavor, specs in deployment.flavors_specs():
        place = f"the flavor {flavor!r}: {extra_specs.MAX_TIME_LIMIT}"
        yield place, specs.get(extra_specs.MAX_TIME_LIMIT, "")


def check_times() -> Iterator[Finding]:
    for place, text in _times_as_written():
        if "M" in text:
            yield Finding(
                "time",
                "ambiguous_time",
                f"{text!r} is read as minutes, in {place}.",
                "Write m for minutes, or give months in days.",
                {"place": place},
            )


def check_nova() -> Iterator[Finding]:
    fix = f"Use Nova {deployment.TESTED[0]} to {deployment.TESTED[-1]}, or a later nova-fairshare."
    if (release := deployment.nova_release()) not in deployment.TESTED:
        problem = f"nova-fairshare has not been tested with Nova {release}."
        yield Finding("nova", "nova_untested", problem, fix, {"release": release})
    try:
        checks.verify()
    except checks.UnsupportedNova as error:
        yield Finding("nova", "nova_changed", f"{error}.", fix)


def run(check: Check) -> Iterator[Finding]:
    try:
        yield from check()
    except (*database.ERRORS, keystone.ERRORS) as error:
        yield Finding(
            check.__name__.removeprefix("check_"),
            "not_checked",
            f"This could not be checked: {error}",
            "Run it with the conductor's nova.conf, while Nova's databases are up.",
        )


def examine() -> Iterator[Finding]:
    for check in (
        check_nova,
        doctor_scheduler.check_scheduler,
        check_waiting,
        check_ledger,
        check_policy,
        check_times,
        check_conductors,
        doctor_mail.check_mail,
    ):
        yield from run(check)
