"""The queue keeps moving, and keeps counting, when a cell hangs or Placement has lost a server."""

import threading
import uuid
from unittest import mock

import pytest
from nova import context, objects

from nova_fairshare.nova_compat import cell_threads, cells, placement
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


def test_a_cell_that_hangs_holds_up_no_other(cloud, admin, alice, full):
    """The second cell is cell0's database under another name, and has no hosts."""
    cell0 = cells.mapping(objects.CellMapping.CELL0_UUID)
    other = cell0.obj_clone()
    other.uuid, is_back, stuck = str(uuid.uuid4()), threading.Event(), []
    mappings, reading = cells.mappings, context.set_target_cell

    def target(in_cell, cell):
        if cell and cell.uuid == other.uuid:
            stuck.append(cell)
            assert is_back.wait(120)
        reading(in_cell, cell)

    def answers():
        found = cells.each_cell(lambda *_: True)
        return {cell.uuid == other.uuid: answer for cell, answer in found}

    server = alice.create("c8")
    alice.wait_for_reason(server, "capacity")
    with (
        mock.patch.object(cells, "mappings", lambda: [*mappings(), other]),
        mock.patch.object(context, "set_target_cell", target),
        mock.patch.multiple(cell_threads, TIMEOUT=2, PROBE_INTERVAL=3600),
    ):
        try:
            assert [answers() for _ in range(8)] == [{False: True, True: None}] * 8
            admin.delete(full["h1"])
            alice.wait_for(server, "ACTIVE")
            begun = len(stuck)  # by each thread of the service that had yet to learn of it
            ledger.wait_for_passes(cloud)
            assert len(stuck) == begun
            with pytest.raises(cell_threads.CellHangs), cells.session_in(other.uuid):
                pass
        finally:
            is_back.set()
        until(lambda: answers()[True], "the cell to count again")


def test_a_cell_is_tried_again_although_the_read_that_hung_never_ends():
    never = threading.Event()
    with mock.patch.multiple(cell_threads, TIMEOUT=0.2, PROBE_INTERVAL=0):
        assert cell_threads.gather({"far": lambda: never.wait(120)}, bool) == {}
        until(lambda: cell_threads.gather({"far": lambda: 1}, bool) == {"far": 1}, "an answer")
    never.set()


def test_a_server_with_no_allocation_is_counted_and_named(cloud, admin, alice, operator):
    def warnings():
        return " ".join(operator("status", "--format", "json")["warnings"])

    ledger.limit_everyone(cloud, 4)
    server, api = alice.boot("c4"), Placement(cloud.placement_url)
    allocation = api.get(f"/allocations/{server}")
    cloud.stop_queue()
    placement.release([server])
    cloud.start_queue()
    until(lambda: server in warnings(), "the warning")
    second = alice.create("c1")
    alice.wait_for_reason(second, "limit")

    healed = allocation | {"consumer_generation": None}
    api.session.put(f"{api.url}/allocations/{server}", json=healed).raise_for_status()
    until(lambda: not warnings(), "the warning to go")
    assert [row["resources"] for row in ledger.rows(cloud, "claims")] == [mock.ANY]
    alice.delete(server)
    alice.wait_for(second, "ACTIVE")
