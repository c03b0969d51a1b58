"""Servers with volumes of a real Cinder, which runs only for these tests."""

import pytest
from keystoneauth1 import adapter

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings


@pytest.fixture(scope="module")
def cinder():
    """As the user biology."""
    processes.manage("cinder-manage", "db", "sync")
    processes.start(*processes.CINDER)
    url = f"{settings.URLS['cinder']}/v3"
    service = api.add_service("volumev3", url)
    as_admin = adapter.Adapter(api.log_in("admin"), endpoint_override=url)
    until(lambda: as_admin.get("/scheduler-stats/get_pools").json()["pools"], "Cinder", timeout=180)
    yield adapter.Adapter(api.log_in("biology"), endpoint_override=url)
    api.service("identity").delete(f"/services/{service}")
    processes.stop(*processes.CINDER)


def show(cinder, volume):
    return cinder.get(f"/volumes/{volume}").json()["volume"]


def new_volume(cinder):
    volume = cinder.post("/volumes", json={"volume": {"size": 1}}).json()["volume"]["id"]
    until(lambda: show(cinder, volume)["status"] == "available", "the volume")
    cinder.post(f"/volumes/{volume}/action", json={"os-set_bootable": {"bootable": True}})
    return volume


def create_with(nova, volume, is_root):
    device = {"uuid": volume, "source_type": "volume", "destination_type": "volume"}
    if is_root:
        return nova.create(
            "spot16", imageRef="", block_device_mapping_v2=[device | {"boot_index": 0}]
        )
    root = {"uuid": nova.image, "source_type": "image", "destination_type": "local"}
    return nova.create("spot16", block_device_mapping_v2=[root | {"boot_index": 0}, device])


def assert_attached(cinder, volume, server):
    shown = show(cinder, volume)
    assert shown["status"] == "in-use"
    assert [each["server_id"] for each in shown["attachments"]] == [server]


@pytest.mark.parametrize("is_root", [True, False], ids=["root", "data"])
def test_a_server_keeps_its_volume_through_a_wait_and_a_preemption(
    cinder, is_root, admin, physics, biology, full, lender
):
    volume = new_volume(cinder)
    victim = create_with(biology, volume, is_root)
    biology.wait_for_reason(victim, "capacity")
    admin.delete(full[0])
    biology.wait_for(victim, "ACTIVE")
    assert_attached(cinder, volume, victim)

    owed = physics.boot("c16")
    biology.wait_for_reason(victim, "capacity", "SHELVED_OFFLOADED")
    assert show(cinder, volume)["status"] == "reserved"

    physics.delete(owed)
    biology.wait_for(victim, "ACTIVE")
    assert_attached(cinder, volume, victim)


@pytest.mark.parametrize("ending", ["deleted", "failed"])
def test_a_server_that_never_starts_gives_its_volume_back(cinder, ending, biology, operator):
    ledger.limit_everyone("0%")
    volume = new_volume(cinder)
    server = create_with(biology, volume, is_root=True)
    biology.wait_for_reason(server, "limit")
    assert show(cinder, volume)["status"] == "reserved"
    if ending == "failed":
        operator("queue", "cancel", server)
        biology.wait_for_fault(server)
    biology.delete(server)
    until(lambda: show(cinder, volume)["status"] == "available", "the volume to be given back")
