"""Real VMs through a cloud that is too small for them. AZURE_VMS sets how many, up to 500."""

import csv
import math
import os
import time
from pathlib import Path

import pytest

from tests.testbed.client import Nova
from tests.testbed.in_process import ledger
from tests.testbed.in_process.launch import launch

TRACE = Path(__file__).parents[1] / "data" / "azure-2017-first-500.csv"
HOST = {"VCPU": 32, "MEMORY_MB": 98304}
STALL_SECONDS = 120


@pytest.mark.slow
def test_every_vm_runs_and_nothing_is_left(tmp_path):
    with TRACE.open() as file:
        vms = list(csv.DictReader(file))[: int(os.environ.get("AZURE_VMS", 30))]
    host_count = math.ceil(sum(int(vm["VCPU"]) for vm in vms) / 4 / HOST["VCPU"])

    with launch(tmp_path, {f"h{number}": HOST for number in range(host_count)}) as cloud:
        admin = Nova(cloud.url)
        for cores, ram in {(vm["VCPU"], vm["MEMORY_MB"]) for vm in vms}:
            admin.add_flavor(f"{cores}-{ram}", int(cores), int(ram))
        ends = {}
        for vm in vms:
            server = admin.acting_as(vm["project"]).create(f"{vm['VCPU']}-{vm['MEMORY_MB']}")
            ends[server] = int(vm["submit"]) + float(vm["lifetime"] or math.inf)
        ledger.wait_for_passes(cloud)
        waited = len(ledger.rows(cloud, "requests"))
        assert waited > len(vms) / 4

        # Of the servers that run, those that end first go first, a few at a time.
        last_progress = time.monotonic()
        while ends:
            assert not admin.list_all("vm_state=error", detail=False)
            running = {each["id"] for each in admin.list_all("status=ACTIVE", detail=False)}
            for server in sorted(running & ends.keys(), key=ends.get)[: 2 * host_count]:
                admin.delete(server)
                del ends[server]
                last_progress = time.monotonic()
            assert time.monotonic() - last_progress < STALL_SECONDS
            ledger.wait_for_passes(cloud, 1)

        ledger.wait_until_empty(cloud)
        assert not admin.list_all(detail=False)
    print(f"{len(vms)} VMs ran on {host_count} hosts; {waited} were waiting at once")
