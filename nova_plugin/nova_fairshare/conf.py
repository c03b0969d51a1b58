"""The options in nova.conf."""

import copy
from typing import Any

from oslo_config import cfg, types

from nova_fairshare import engine

CONF = cfg.CONF


class _Duration(types.Integer):
    def __call__(self, value: object) -> int:
        return engine.duration(str(value).lower())


OPTIONS = [
    cfg.StrOpt(
        "policy_file",
        help="The JSON policy. nova-fairshare-queue publishes it whenever it changes. Without one "
        "there is one pool, and each project is a group with one share.",
    ),
    cfg.StrOpt(
        "key_file",
        default="/etc/nova/fairshare.key",
        help="The key that encrypts waiting requests, made by 'nova-fairshare key create'. Every "
        "conductor needs the same file.",
    ),
    cfg.BoolOpt(
        "enforce",
        default=True,
        help="If false, the filter logs what it would refuse and passes every host, no new "
        "request waits, no server is preempted, and no term ends or gets a notice.",
    ),
    cfg.Opt(
        "max_wait",
        type=_Duration(),
        help="How long a request may wait before it goes to ERROR: seconds, or a time such as 30m "
        "or 7d. With 0, no request waits. If it is not set, that is a day or twice the policy's "
        "longest default term, whichever is longer, and 30 days at most.",
    ),
    cfg.Opt(
        "max_wait_without_trust",
        type=_Duration(),
        default=4 * 3600,
        help="A shorter max_wait for requests that Keystone allows no trust for, such as those of "
        "application credentials. They are built with their expired token and a service token, "
        "which works only until the Fernet keys have rotated twice.",
    ),
    cfg.IntOpt(
        "max_waiting_per_project",
        default=1000,
        min=0,
        help="How many servers one project may have waiting. Further ones go to ERROR.",
    ),
    cfg.IntOpt(
        "max_waiting",
        default=3000,
        min=1,
        help="How many servers may wait in the whole cloud, since each slows an admin's list of "
        "servers. Beyond it, a project may have only its equal part of this number waiting.",
    ),
    cfg.FloatOpt(
        "fairshare_weight_multiplier",
        default=1000.0,
        help="The multiplier of FairShareWeigher. Keep it well above packing_weight_multiplier.",
    ),
    cfg.FloatOpt(
        "packing_weight_multiplier",
        default=100.0,
        help="The multiplier of PackingWeigher. The best host gets half of it more than the next, "
        "which must outweigh Nova's spreading weighers. An aggregate's metadata of the same name "
        "overrides it.",
    ),
    cfg.FloatOpt(
        "poll_interval",
        default=1.0,
        min=0.05,
        max=10,
        help="Seconds between the queue service's sweeps for changes, such as a new host or an "
        "edited policy. In a large cloud that grows, up to 8. A request that begins to wait, or a "
        "server that ends, wakes the service at once.",
    ),
    cfg.IntOpt(
        "max_concurrent_replays",
        default=10,
        min=1,
        help="How many waiting requests the conductors are given at a time.",
    ),
    cfg.IntOpt(
        "replay_timeout",
        default=120,
        min=1,
        help="Seconds after which a conductor that has not finished with a request loses it.",
    ),
    cfg.IntOpt(
        "start_timeout",
        default=3600,
        min=1,
        help="Seconds after which a replayed server that no host has begun to build goes to ERROR. "
        "This catches a lost message, and must allow for a host's backlog of builds.",
    ),
    cfg.Opt(
        "preempt_notice",
        type=_Duration(),
        default=120,
        help="How long a preemptible server has between its notice and being taken: seconds, or a "
        "time such as 10m.",
    ),
    cfg.IntOpt(
        "max_preemptions_per_hour",
        default=60,
        min=0,
        help="How many servers may be preempted in any hour, over all pools. With 0, none is.",
    ),
    cfg.IntOpt(
        "max_endings_per_minute",
        default=20,
        min=1,
        help="How many servers may be shelved, stopped or deleted at the end of their terms in any "
        "minute, and how many such endings may be under way at once.",
    ),
    cfg.Opt(
        "shelve_time",
        type=_Duration(),
        default=120,
        help="How long after the end of a term its room is taken to be free: seconds, or a time "
        "such as 10m. Backfill, bookings and estimates allow for it.",
    ),
    cfg.Opt(
        "confirm_resize_after",
        type=_Duration(),
        default=0,
        help="How long a user's resize or cold migration may stay unconfirmed, and so keep the "
        "room of both sizes: seconds, or a time such as 1d. It is then confirmed. With 0, none is.",
    ),
    cfg.IntOpt(
        "move_seconds_per_gib",
        default=30,
        min=0,
        help="A live migration is aborted after five minutes, and so many seconds more for each "
        "GiB of the server's memory and local disks. The default allows for 300 Mbit/s.",
    ),
    cfg.BoolOpt(
        "move_config_drives",
        default=False,
        help="Whether servers with a config drive are live-migrated. Set it only if the hosts "
        "share their instances' storage, or have config_drive_format = vfat. Otherwise Nova "
        "leaves the drive blank.",
    ),
    cfg.Opt(
        "max_not_before",
        type=_Duration(),
        default=90 * 86400,
        help="How far ahead the hint fairshare:not_before may lie: seconds, or a time such as 7d.",
    ),
    cfg.Opt(
        "keep_detail",
        type=_Duration(),
        default=400 * 86400,
        help="How long single runs, charges and preemptions are kept before they are folded into "
        "sums by day, which loses no total: seconds, or a time such as 90d. With 0, or less than a "
        "day, nothing is folded.",
    ),
    cfg.IntOpt(
        "budget_low_percent",
        default=10,
        min=0,
        max=100,
        help="A budget counts as low, and a notification says so, when its balance falls to this "
        "percentage of its amount and its present grants.",
    ),
    cfg.StrOpt(
        "smtp_server",
        help="The mail server, as HOST or HOST:PORT, through which nova-fairshare-queue sends "
        "users their notices. It must relay without a login. Without one, no mail is sent.",
    ),
    cfg.StrOpt("mail_from", help="The sender of those mails, such as cloud@example.org."),
    cfg.StrOpt(
        "api_policy_file",
        default="fairshare-api-policy.yaml",
        help="Overrides of the REST API's access rules, relative to the folder of nova.conf. It "
        "need not exist.",
    ),
    cfg.HostAddressOpt(
        "metrics_host",
        default="127.0.0.1",
        help="The address on which nova-fairshare-queue serves Prometheus metrics. They name "
        "projects and users, and need no token.",
    ),
    cfg.PortOpt("metrics_port", help="The port for those metrics. Without one, none are served."),
]


def _database_options() -> list[Any]:
    from oslo_db import options  # here, so that PackingWeigher alone loads no database code

    return [copy.deepcopy(option) for option in options.database_opts]


def register_database(conf: cfg.ConfigOpts, group: str) -> None:
    if group not in conf:
        conf.register_opts(_database_options(), group=group)


def list_opts() -> list[tuple[str, list[Any]]]:
    return [("fairshare", OPTIONS), ("fairshare_database", _database_options())]


CONF.register_opts(OPTIONS, group="fairshare")
