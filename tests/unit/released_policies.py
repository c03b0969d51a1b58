"""What a policy means, as far as every release since 0.4.0 can be asked.

To record a release, run this file in its checkout, with its package on PYTHONPATH.
"""

import json
import re
from pathlib import Path

from nova_fairshare import engine

SIZE = {"VCPU": 4, "MEMORY_MB": 8192}
HOST = {"VCPU": 96, "PCPU": 32, "MEMORY_MB": 393216, "PGPU": 4, "CUSTOM_PCI_10DE_20B5": 4}
NOW = 1_800_000_000


def meaning(document):
    policy, pools = engine.Policy(engine.encode(document)), document.get("pools", {})
    groups = document.get("groups", {})
    projects = ["unlisted", *(it for group in groups.values() for it in group.get("projects", []))]
    aggregates = [[], *([it] for pool in pools.values() for it in pool.get("aggregates", []))]
    hosts = [
        {"name": f"h{n}", "capacity": HOST, "aggregates": it} for n, it in enumerate(aggregates)
    ]
    servers = [
        {"id": f"{host['name']}-{project}", "project": project, "host": host["name"]}
        | {"user": "alice", "resources": SIZE}
        for host in hosts
        for project in projects
    ]
    snapshot = {"version": 1, "now": NOW, "hosts": hosts, "servers": servers}
    planned = policy.plan(engine.encode(snapshot))
    settings = ("parent", "shares", "guarantee", "limit")
    return {
        "pools": {
            name: {key: pool[key] for key in ("capacity", "held")}
            | {group: [it.get(key) for key in settings] for group, it in pool["groups"].items()}
            for name, pool in planned["pools"].items()
        },
        "quotes": {
            f"{project} in {pool}": policy.quote(
                project=project, user="alice", pool=pool, resources=SIZE
            )
            for project in projects
            for pool in sorted(policy.pools)
        },
        "windows": {
            name: policy.windows(0, NOW + 10**7, **booking)[:3]
            for pool in pools.values()
            for name, booking in pool.get("bookings", {}).items()
        },
    }


def _in_docs():
    for path in sorted([Path("README.md"), *Path("docs").rglob("*")]):
        text = path.read_text() if path.suffix in (".md", ".json") else ""
        found = re.findall(r'```json\n(.*?)```|`(\{"version"[^`]*)`', text, re.DOTALL)
        for each in [text] if path.suffix == ".json" else map("".join, found):
            document = json.loads(each)
            if document.get("version") == 1 and not {"hosts", "panels"} & document.keys():
                yield {"page": path.name, "policy": document, "meaning": meaning(document)}


if __name__ == "__main__":
    print("\n".join(map(json.dumps, _in_docs())))
