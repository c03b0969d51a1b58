"""The scheduler answers for filters that the queue service's nova.conf does not have."""

from tests.testbed.config import GPU_CLASS
from tests.testbed.processes import ledger, settings


def test_only_a_server_on_a_host_that_the_filters_pass_is_taken(admin, physics, biology, lender):
    assert "filter_scheduler" not in (settings.STATE / "nova.conf").read_text()
    spots = [biology.wait_for(each, "ACTIVE")["id"] for each in biology.create_many("spot16", 3)]
    spot_on = {admin.show(each)["OS-EXT-SRV-ATTR:host"]: each for each in spots}
    nowhere = physics.create("annex16", {"site_not_on": "node3"})
    physics.wait_for_reason(nowhere, "capacity: SiteFilter refuses")

    assert admin.wait_for(physics.create("pinned8"), "ACTIVE")["OS-EXT-SRV-ATTR:host"] == "node2"
    assert [row["server"] for row in ledger.rows("actions")] == [spot_on["node2"]]


def test_gpus_by_alias_are_limited_in_the_second_cell(admin, physics):
    ledger.publish(pools={"default": {"groups": {"*": {"limit": {GPU_CLASS: 1}}}}})
    first, second = physics.boot("a100"), physics.create("a100")
    assert GPU_CLASS in physics.wait_for_reason(second, "limit")
    physics.delete(first)
    assert admin.wait_for(second, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == settings.IN_CELL2
