"""The snapshot of a server that the queue service has shelved is its only disk."""

import threading
from unittest import mock

import pytest
from nova import exception

from nova_fairshare.nova_compat import process
from tests.functional import terms as shared
from tests.functional.test_failed_actions import gauge, wait_for_warning
from tests.functional.test_term_ends import end_notice, give, stage
from tests.testbed.client import until
from tests.testbed.in_process import ledger, services

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_terms_left(cloud):
    yield
    shared.forget_all(cloud)


def snapshots_of(cloud, server):
    found = list(cloud.glance.images.values())
    return [each for each in found if each.get("properties", {}).get("instance_uuid") == server]


def end(cloud, user):
    server = user.boot("c1")
    give(cloud, server)
    end_notice(cloud, server)
    stage(cloud, server, "ended")
    return server, *snapshots_of(cloud, server)


def test_it_is_protected_from_the_start_and_goes_after_the_unshelve(cloud, bob):
    upload, refusals = services.CloudDriver.snapshot, []

    def delete_and_upload(driver, context, instance, image, *rest):
        try:
            cloud.glance.delete(context, image)
        except exception.ImageNotAuthorized as refusal:
            refusals.append(refusal)
        upload(driver, context, instance, image, *rest)

    with mock.patch.object(services.CloudDriver, "snapshot", delete_and_upload):
        server, image = end(cloud, bob)
    assert (len(refusals), image["owner"], image["protected"]) == (1, "b", True)
    assert f"image {image['id']} is its only disk" in bob.wait_for_notice(server, "shelved at")
    bob.act(server, "unshelve")
    bob.wait_for(server, "ACTIVE")
    until(lambda: not snapshots_of(cloud, server), "the snapshot to go")


@slow
def test_one_that_the_servers_user_has_made_is_not_called_protected(cloud, bob, override):
    override("shelved_offload_time", -1, None)
    server = bob.boot("c1")
    bob.act(server, "shelve")
    bob.wait_for(server, "SHELVED")
    give(cloud, server)
    end_notice(cloud, server)
    assert "protected" not in bob.wait_for_notice(server, "shelved at")


@slow
def test_a_new_leader_protects_one_that_is_still_being_uploaded(cloud, bob):
    upload, server, may_end = services.CloudDriver.snapshot, bob.boot("c1"), threading.Event()

    def upload_slowly(*arguments):
        may_end.wait(90)
        upload(*arguments)

    with mock.patch.object(services.CloudDriver, "snapshot", upload_slowly):
        try:
            give(cloud, server)
            end_notice(cloud, server)
            (image,) = until(lambda: snapshots_of(cloud, server), "the snapshot")
            cloud.stop_queue()
            image["protected"] = False  # as release 0.4.0 made it
            cloud.start_queue()
            until(lambda: image["protected"], "the protection")
        finally:
            may_end.set()
        stage(cloud, server, "ended")


@slow
def test_after_an_outage_only_the_snapshots_that_no_server_needs_go(cloud, bob):
    (deleted, _), (unlucky, needed) = end(cloud, bob), end(cloud, bob)
    properties = dict(needed["properties"], instance_uuid=deleted)
    lookalike = cloud.glance.create(None, needed | {"id": "lookalike", "properties": properties})
    with mock.patch.object(
        services.CloudDriver, "spawn", side_effect=exception.NovaException
    ) as up:
        cloud.stop_queue()
        bob.delete(deleted)
        bob.act(unlucky, "unshelve")
        until(lambda: up.called, "the unshelve to fail")
        bob.wait_for(unlucky, "SHELVED_OFFLOADED")
    assert len(snapshots_of(cloud, deleted)) == 2
    cloud.start_queue()
    until(lambda: snapshots_of(cloud, deleted) == [lookalike], "the snapshot to go")
    assert [each["protected"] for each in snapshots_of(cloud, unlucky)] == [True]
    del cloud.glance.images["lookalike"]


@slow
@pytest.mark.parametrize(("times", "status"), [(1, "SHELVED_OFFLOADED"), (2, "SHUTOFF")])
def test_one_that_vanishes_is_made_once_more_and_then_reported(cloud, bob, operator, times, status):
    upload, server, images = services.CloudDriver.snapshot, bob.boot("c1"), []

    def vanish_or_upload(driver, context, instance, image, *rest):
        images.append(image)
        if len(images) <= times:
            del cloud.glance.images[image]
            raise exception.ImageNotFound(image_id=image)
        upload(driver, context, instance, image, *rest)

    with mock.patch.object(services.CloudDriver, "snapshot", vanish_or_upload):
        give(cloud, server)
        end_notice(cloud, server)
        stage(cloud, server, "ended" if times == 1 else "stopped")
    assert (bob.status(server), len(images)) == (status, 2)
    assert (gauge(cloud, "lost_snapshots"), gauge(cloud, "shelve_failures")) == (times - 1, 0)
    if times == 2:
        wait_for_warning(operator, f"the snapshot {images[1]} of the server")
        bob.delete(server)
        until(lambda: not gauge(cloud, "lost_snapshots"), "the alert to end")


@slow
def test_a_server_whose_snapshot_has_vanished_keeps_the_disk_on_its_host(cloud, bob, override):
    override("shelved_offload_time", -1, None)
    upload, server = services.CloudDriver.snapshot, bob.boot("c1")

    def upload_and_vanish(driver, context, instance, image, *rest):
        upload(driver, context, instance, image, *rest)
        del cloud.glance.images[image]

    with mock.patch.object(services.CloudDriver, "snapshot", upload_and_vanish):
        give(cloud, server)
        end_notice(cloud, server)
        assert "vanished" in stage(cloud, server, "failed").obstacle
    assert (bob.status(server), gauge(cloud, "lost_snapshots")) == ("SHELVED", 1)
    bob.delete(server)
    until(lambda: not gauge(cloud, "lost_snapshots"), "the alert to end")


@slow
@mock.patch.object(process, "read_configuration", lambda _: None)  # the cloud has read it
def test_the_protection_can_be_lifted_and_is_given_to_snapshots_that_have_no_record(
    cloud, bob, operator
):
    (server, image), (deleted, _), own = end(cloud, bob), end(cloud, bob), bob.boot("c1")
    bob.act(own, "shelve")
    bob.wait_for(own, "SHELVED_OFFLOADED")
    assert "stop every queue service" in operator("snapshots", "unprotect", status=2)
    cloud.stop_queue()
    bob.delete(deleted)
    assert "Unprotected 1 snapshot(s)" in operator("snapshots", "unprotect")
    assert (image["protected"], snapshots_of(cloud, deleted)) == (False, [])

    assert not ledger.rows(cloud, "snapshots")  # which is also how 0.4.0 leaves them
    cloud.start_queue()
    until(lambda: image["protected"], "the protection")
    assert [row["server"] for row in ledger.rows(cloud, "snapshots")] == [server]
    assert not snapshots_of(cloud, own)[0].get("protected")
