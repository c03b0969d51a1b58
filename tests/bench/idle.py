"""What measuring every server of a large cloud for `idle` costs the queue service, on MariaDB."""

import json
import sys
import tempfile
import time
from pathlib import Path

from nova import objects
from oslo_config import cfg

from tests.bench import large_cloud, scale
from tests.testbed import config
from tests.testbed.client import until

SECONDS = 60
READING = [17_300_000_000, 6_040_576, 2_210_347, 1, 1, 1]  # of Nova's fake driver


def report(title, ask):
    time.sleep(SECONDS / 3)
    before = ask("take_figures")["cpu"]
    time.sleep(SECONDS)
    figures = ask("take_figures")
    part, rate = (figures["cpu"] - before) / SECONDS, len(figures["sent"]) / SECONDS
    print(f"  {title}: {part:.1%} of a core, with {rate:.1f} readings a second", flush=True)


def main(folder, hosts):
    objects.register_all()
    with large_cloud.started(folder) as cloud:
        cfg.CONF(["--config-file", str(folder / "new.conf")])
        with scale.service_of(cloud, "new") as ask:
            ask("create_schemas")
        cloud.grow_to(hosts, {"version": 1})
        print(f"{hosts:,} hosts, {10 * hosts:,} servers, none waiting:", flush=True)
        with scale.service_of(cloud, "new") as ask:
            for command in ("start", "answer_diagnostics", "run"):
                ask(command)
            report("Without idle", ask)
            pools = {"default": {"idle": {"after": "3d"}}}
            config.write_policy(folder, {"version": 1, "pools": pools})
            until(lambda: cloud.execute("new", "SELECT 1 FROM fairshare_idle LIMIT 1"), "the rows")
            cloud.execute(
                "new", "UPDATE fairshare_idle SET reading = :it", {"it": json.dumps(READING)}
            )
            report("With idle", ask)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1000)
