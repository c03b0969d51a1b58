"""Terms and preemptions at each stage, with bookings, grants, usage and waiting requests.

It calls on the internals of commit cfc23c3, to stop that release halfway through its steps.
"""

import time
from unittest import mock

from nova.compute import rpcapi

from nova_fairshare.conf import CONF
from nova_fairshare.queue import taking, timekeeper
from nova_fairshare.views.columns import timestamp
from tests.functional import terms
from tests.testbed import client
from tests.testbed.client import until
from tests.testbed.in_process import ledger, services

HOUR = 3600
CORES = {"timed": 32, "lent": 8, "booked": 4}  # each host is a pool of its name
HOSTS = {name: {"VCPU": cores, "MEMORY_MB": 65536} for name, cores in CORES.items()}
AT_END = {"shelves": "shelve", "deletes": "delete", "yields": "yield"}
POLICY = {
    "version": 1,
    "groups": {
        name: {"projects": [name]} for name in (*AT_END, "broke", "lender", "borrower", "course")
    },
    "pools": {
        "timed": {
            "aggregates": ["timed"],
            "access": [*AT_END, "broke"],
            "price": {"VCPU": 1},
            "groups": {
                name: {"time_limit": {"default": "1h", "max": "30d", "at_end": at_end}}
                for name, at_end in AT_END.items()
            },
        },
        "lent": {
            "aggregates": ["lent"],
            "access": ["lender", "borrower"],
            "price": {"VCPU": 1},
            "groups": {"lender": {"guarantee": {"VCPU": 6}, "lend": True}},
        },
        "booked": {"aggregates": ["booked"], "access": ["course"]},
    },
    "credits": {
        "groups": {
            "lender": {"budget": {"amount": 100, "charge": "launch"}},
            "broke": {
                "budget": {"amount": 0, "charge": "hour", "when_empty": "shelve", "grace": "1h"}
            },
        }
    },
}
SHOWN = ("servers", "booking list", "credit grants", "usage --runs --since 2025-01-01")
MONTH = {"fairshare:time_limit": "30d"}


def in_hours(hours):
    return timestamp(time.time() + hours * HOUR)


def hold_back(owner, method, servers, server_of):
    """From now on the method does nothing for the servers that are in the set."""
    original = getattr(owner, method)

    def unless_held(*arguments, **options):
        is_held = server_of(*arguments, **options) in servers
        return None if is_held else original(*arguments, **options)

    mock.patch.object(owner, method, unless_held).start()


class Story:
    def __init__(self, cloud):
        self.cloud, self.admin, self.servers = cloud, client.Nova(cloud.url), {}
        self.not_started, self.not_called, self.not_sent, self.not_followed = (
            set() for _ in range(4)
        )
        for owner, method, servers in (
            (timekeeper.Timekeeper, "_start", self.not_started),
            (taking.Taker, "_call", self.not_called),
            (taking.Taker, "_go_on", self.not_followed),
        ):
            hold_back(owner, method, servers, lambda _, record, *__, **___: record.server)
        hold_back(
            rpcapi.ComputeAPI,
            "shelve_instance",
            self.not_sent,
            lambda *_, instance, **__: instance.uuid,
        )

    def operator(self, *words):
        self.cloud._manage(*map(str, words), "--config-file", self.cloud.conf_file)

    def boot(self, part, project="shelves", flavor="c1", hints=None):
        self.servers[part] = self.admin.acting_as(project).boot(flavor, hints, name=part)
        return self.servers[part]

    def give_notice(self, server):
        terms.wait_for_stage(self.cloud, server, "running")
        terms.move_end(self.cloud, server, HOUR / 4)
        terms.wait_for_stage(self.cloud, server, "notice")

    def end(self, server, stage=None):
        self.give_notice(server)
        terms.move_end(self.cloud, server, 0)
        if stage:
            terms.wait_for_stage(self.cloud, server, stage)

    def leave_terms(self):
        self.boot("running", hints={"fairshare:time_limit": "7d"})
        terms.wait_for_stage(self.cloud, self.servers["running"], "running")
        self.operator("extend", self.servers["running"], "--for", "20d")
        self.boot("overdue")
        self.give_notice(self.boot("noticed"))
        self.give_notice(self.boot("doomed", "deletes"))
        self.end(self.boot("ended"), "ended")
        self.end(self.boot("deleted", "deletes"), "ended")
        self.end(self.boot("yielded", "yields"), "yielded")
        self.end(self.boot("stopped", flavor="scratch"), "stopped")
        with mock.patch.object(services.CloudDriver, "power_off", side_effect=RuntimeError):
            self.end(self.boot("failed", flavor="scratch"), "failed")
        self.admin.act(self.boot("spared"), "lock")
        terms.wait_for_stage(self.cloud, self.servers["spared"], "spared")

    def leave_terms_halfway(self):
        user = self.admin.acting_as("shelves")
        for part, held, is_there in (
            ("locked", self.not_called, lambda it: it["locked"]),
            ("unsent", self.not_sent, lambda it: it["OS-EXT-STS:task_state"]),
            ("offloaded", self.not_followed, lambda it: it["status"] == "SHELVED_OFFLOADED"),
        ):
            held.add(server := self.boot(part))
            if part == "offloaded":
                user.act(server, "lock")
            self.end(server)
            until(lambda s=server, is_there=is_there: is_there(user.show(s)), part)
        self.cloud.stop_queue()
        self.not_started.add(self.boot("given", hints=MONTH))
        self.cloud.start_queue()
        until(lambda: terms.term_of(self.cloud, self.servers["given"]), "the term")

    def leave_preemptions(self):
        borrower, lender = map(self.admin.acting_as, ("borrower", "lender"))
        unshelving = self.boot("unshelving", "borrower")
        borrower.act(unshelving, "shelve")
        borrower.wait_for(unshelving, "SHELVED_OFFLOADED")
        self.boot("filler", "borrower", "c2")
        spots = {borrower.boot("spot", MONTH) for _ in range(3)}
        for part, stage, notice in (
            ("preempted", "taken", 2),
            ("being_preempted", "taking", 2),
            ("named", "notice", HOUR),
        ):
            CONF.set_override("preempt_notice", notice, "fairshare")
            owed = self.servers[f"owed_by_{part}"] = lender.create("c2")
            victim = self.servers[part] = until(
                lambda: next((it for it in spots if self.has_notice(it)), None), "a victim"
            )
            spots.remove(victim)
            if stage == "taking":
                self.not_followed.add(victim)
            if stage != "notice":
                lender.wait_for(owed, "ACTIVE")
            until(lambda v=victim, stage=stage: self.preemption_of(v) == stage, stage)
        borrower.act(unshelving, "unshelve")
        borrower.wait_for_reason(unshelving, "", "SHELVED_OFFLOADED")
        self.servers["parked"] = borrower.create("c1", MONTH, metadata={"job": "42"})
        until(lambda: borrower.reason(self.servers["parked"]), "the request to wait")

    def has_notice(self, server):
        return "fairshare:notice" in self.admin.show(server)["metadata"]

    def preemption_of(self, server):
        rows = ledger.rows(self.cloud, "preemptions")
        return next(row["stage"] for row in rows if row["server"] == server)

    def leave_bookings(self):
        def book(name, start, *more):
            size = ("--group", "course", "--resources", "VCPU=4,MEMORY_MB=1024,DISK_GB=1")
            window = ("--from", start, "--for", "1h")
            self.operator("booking", "create", *size, *window, "--description", name, *more)

        book("today", "now", "--at-end", "delete")
        book("weekly", in_hours(24), "--repeat", "weekly")
        later = ("--from", in_hours(72), "--for", "4h")
        self.operator("drain", "booked", *later, "--description", "firmware")
        terms.shown(self.admin, self.boot("in_class", "course", "c4"))

    def leave_grants(self):
        for note, amount, *dates in (
            ("lapses", 20, "--until", in_hours(1)),
            ("lasts", 300, "--until", in_hours(240)),
            ("begins", 4000, "--from", in_hours(1), "--until", in_hours(480)),
            ("later", 50000, "--from", in_hours(720), "--until", in_hours(960)),
        ):
            self.operator("credit", "grant", "--group", "lender", amount, "--note", note, *dates)
        self.operator("credit", "grant", "--group", "broke", 10)
        self.boot("unpaid", "broke")
        self.operator("credit", "grant", "--group", "broke", -10)
        terms.wait_for_stage(self.cloud, self.servers["unpaid"], "notice", "budget")


def leave_work(cloud):
    """Returns the servers, by their part in the story."""
    story = Story(cloud)
    for cores in (1, 2, 4):
        story.admin.add_flavor(f"c{cores}", cores, 256 * cores)
    story.admin.add_flavor("spot", 2, 512, {"fairshare:preemptible": "true"})
    story.admin.add_flavor("scratch", 1, 256, ephemeral=1)
    for host in HOSTS:
        story.admin.add_aggregate(host, [host])
    ledger.wait_for_passes(cloud)
    story.leave_grants()
    story.leave_bookings()
    story.leave_terms()
    story.leave_preemptions()
    story.leave_terms_halfway()
    ledger.wait_for_passes(cloud)
    until(lambda: len(ledger.rows(cloud, "runs")) >= len(story.servers) - 3, "the usage", 120)
    return story.servers
