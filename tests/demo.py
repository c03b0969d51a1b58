"""Four groups with four sizes come to share 288 cores on a real Nova, and a large request starts
on time.

Every figure is read back from Nova's API.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from nova_fairshare import hints
from tests.testbed import config
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger
from tests.testbed.in_process.launch import launch

SIZES = {"physics": 4, "biology": 8, "chemistry": 12, "geology": 24}  # cores per server
GROUPS = list(SIZES)
HOSTS = {f"node{number}": {"VCPU": 48, "MEMORY_MB": 196_608} for number in range(6)}
POLICY = {
    "version": 1,
    "groups": {name: {"projects": [name]} for name in GROUPS},
    # The defaults suit servers that live for hours, and here they live for about a minute.
    "pools": {"shared": {"aggregates": ["cluster"], "reserve_after": "1s", "reserve_for": "2s"}},
}
MAX_ENDS = 250
LATE_SECONDS = 15  # that a start may be after its estimate, since Nova takes time to build


class Demo:
    def __init__(self, admin, cloud):
        self.admin, self.cloud = admin, cloud
        self.capacity = sum(
            admin.call("GET", f"/os-hypervisors/{each['id']}", version="2.87")["hypervisor"][
                "vcpus"
            ]
            for each in admin.call("GET", "/os-hypervisors")["hypervisors"]
        )
        self.servers = []
        self.lines_shown = 0

    def running(self):
        """Oldest first."""
        active = (server for server in self.servers if server["status"] == "ACTIVE")
        return sorted(active, key=lambda server: server["OS-SRV-USG:launched_at"])

    def cores(self):
        cores = Counter()
        for server in self.running():
            cores[server["tenant_id"]] += server["flavor"]["vcpus"]
        return cores

    def waiting(self):
        return [server for server in self.servers if "fairshare:waiting" in server["metadata"]]

    def show(self, event):
        cores, waiting = self.cores(), Counter(server["tenant_id"] for server in self.waiting())
        lines = [
            f"  {event}",
            f"  {'group':<10} {'size':>4} {'cores':>5} {'share':>6} {'waiting':>8}",
        ]
        for group in GROUPS:
            share = cores[group] / self.capacity
            bar = "#" * round(share * 48)
            lines.append(
                f"  {group:<10} {SIZES[group]:>4} {cores[group]:>5} "
                f"{share:>6.0%} {waiting[group]:>8}  {bar}"
            )
        if sys.stdout.isatty() and self.lines_shown:
            print(f"\033[{self.lines_shown}F\033[J", end="")
        print(*lines, "", sep="\n", flush=True)
        self.lines_shown = len(lines) + 1

    def say(self, text):
        print(f"{text}\n", flush=True)
        self.lines_shown = 0

    def settle(self, event, gone=None):
        """Wait until the queue service has given out the room, and every server runs or waits."""
        if gone:
            self.admin.wait_until_gone(gone)
        ledger.wait_for_passes(self.cloud)

        def is_settled():
            stages = {row["stage"] for row in ledger.rows(self.cloud, "requests")}
            self.servers = self.admin.list_all()
            assert all(server["status"] != "ERROR" for server in self.servers)
            is_quiet = len(self.running()) + len(self.waiting()) == len(self.servers)
            return is_quiet and stages <= {"waiting", "started"}

        until(is_settled, "the cloud to settle")
        self.show(event)

    def submit(self, group, cores):
        for _ in range(cores // SIZES[group]):
            self.admin.acting_as(group).create(f"c{SIZES[group]}", name=group)

    def is_even(self):
        cores = self.cores()
        return all(abs(cores[it] - self.capacity / 4) <= size for it, size in SIZES.items())

    def run(self):
        self.say(
            f"1. physics and biology fill the pool of {self.capacity} cores with small servers."
        )
        for _ in HOSTS:
            for group in GROUPS[:2]:
                size = SIZES[group]
                self.admin.acting_as(group).create_many(f"c{size}", 24 // size)
            self.settle("They start at once.")
        for group in GROUPS[:2]:
            self.submit(group, 8)
        self.settle("The rest wait in BUILD.")
        reason = self.admin.wait_for_reason(self.waiting()[0]["id"], "capacity")
        self.say(f"  `server show` says why: fairshare:waiting='{reason}'")

        self.say(
            "2. chemistry and geology arrive, with servers that fit in no gap. Nothing is taken "
            "from anyone.\n   The oldest server ends, and its owner asks for another."
        )
        for group in GROUPS[2:] * 4:
            self.submit(group, 24)
        time.sleep(1)  # until they are due for reservations
        self.settle("Their servers wait for others to end.")
        first, ends = len(self.running()), 0
        while ends < first or not self.is_even():
            assert ends < MAX_ENDS, "the shares did not even out"
            oldest, ends = self.running()[0], ends + 1
            self.admin.delete(oldest["id"])
            self.submit(owner := oldest["tenant_id"], SIZES[owner])
            self.settle(f"A server of {owner} ended.", gone=oldest["id"])
        self.say(f"  After {ends} ends, each group is within one of its servers of a quarter.")


class Backfill:
    def __init__(self, admin, folder):
        self.admin, self.folder = admin, folder
        self.physics, self.biology, self.chemistry = map(admin.acting_as, GROUPS[:3])

    def empty_the_pool(self):
        for query in ("vm_state=building", ""):
            for server in self.admin.list_all(query, detail=False):
                self.admin.delete(server["id"])
        until(lambda: not self.admin.list_all(detail=False), "the pool to be empty")
        pool = POLICY["pools"]["shared"] | {"time_limit": {"max": "7d"}, "reserve_for": "6h"}
        config.write_policy(self.folder, POLICY | {"pools": {"shared": pool}})

    def time_of(self, server, key):
        text = until(lambda: self.admin.show(server)["metadata"].get(key), key)
        return hints.moment(text)

    def launch_of(self, server):
        return hints.moment(self.admin.wait_for(server, "ACTIVE")["OS-SRV-USG:launched_at"])

    def run(self):
        def say(moment, text):
            print(f"  {time.strftime('%H:%M:%S', time.gmtime(moment))}  {text}", flush=True)

        print("3. The servers are deleted, and the pool gets time limits.\n", flush=True)
        self.empty_the_pool()
        running = self.biology.create_many("host", 4, {hints.TIME_LIMIT: "30s"})
        end = max(self.time_of(each, "fairshare:ends_at") for each in running)
        say(time.time(), "biology runs on 4 of the 6 hosts, with a limit of 30 s.")

        large = self.physics.create_many("host", len(HOSTS), {hints.TIME_LIMIT: "1h"})
        until(lambda: "reserved" in self.admin.reason(large[0]), "the reservation")
        estimate = self.time_of(large[0], "fairshare:expected_at")
        shown = f"fairshare:expected_at='{hints.as_text(estimate)}'"
        say(time.time(), f"physics asks for all 6 hosts. `server show` says {shown}")

        small = [self.chemistry.create("c24", {hints.TIME_LIMIT: "8s"}) for _ in range(3)]
        long = self.chemistry.create("c24", {hints.TIME_LIMIT: "1h"})
        say(
            max(map(self.launch_of, small)),
            "3 small servers of chemistry, for 8 s each, are backfilled.",
        )
        say(time.time(), f"One for an hour waits: {self.admin.wait_for_reason(long, 'reserved')}")

        for server in (*small, *running):
            self.admin.wait_for(server, "SHELVED_OFFLOADED")
        say(time.time(), "Their terms and biology's have ended. All 7 servers are shelved.")
        began = min(map(self.launch_of, large))
        say(began, f"physics starts, {began - estimate:+d} s from its estimate.\n")
        assert end <= began <= estimate + LATE_SECONDS, "it did not start at its estimate"


def main():
    began = time.monotonic()
    print("Starting Nova, Placement, six fake hypervisors and the queue service...\n", flush=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        launch(Path(folder), HOSTS, policy=POLICY) as cloud,
    ):
        admin = Nova(cloud.url)
        admin.add_aggregate("cluster", HOSTS)
        for cores in SIZES.values():
            admin.add_flavor(f"c{cores}", cores, 2048 * cores)
        admin.add_flavor("host", 48, 131_072)
        Demo(admin, cloud).run()
        Backfill(admin, cloud.folder).run()
    print(
        "The shares evened out as servers ended, and the large request started at its estimate, "
        f"in {time.monotonic() - began:.0f} s."
    )


if __name__ == "__main__":
    main()
