"""How long a request may wait unless the operator says, and what its user is told of that."""

from nova_fairshare import hints
from tests.testbed.client import until
from tests.testbed.in_process import ledger

DAY = 86400
GIVES_UP = "fairshare:gives_up_at"


def test_a_request_outwaits_the_terms_or_is_told_that_it_will_not(cloud, alice, operator):
    def publish(**more):
        ledger.publish(cloud, pools={"default": {"groups": {"*": {"limit": {"VCPU": 1}}}, **more}})

    def explained(server):
        row = operator("explain", server, "--format", "json")
        return row | {
            "days": (hints.moment(row["expires_at"]) - hints.moment(row["submitted_at"])) / DAY
        }

    publish(time_limit={"default": "7d", "max": "90d"})
    alice.boot("c1")
    patient = alice.create("c1")
    alice.wait_for_reason(patient, "limit")
    hasty = alice.create("c1", {"fairshare:max_wait": "2d"})
    shown = until(lambda: alice.show(hasty)["metadata"].get(GIVES_UP), "the warning")
    until(lambda: explained(hasty)["expected_at"], "the estimates")

    first, second = explained(patient), explained(hasty)
    assert (first["days"], first["gives_up_first"]) == (14, False)
    assert (second["days"], second["gives_up_first"], second["expires_at"]) == (2, True, shown)
    assert ["will give up" in it["advice"] for it in (first, second)] == [False, True]
    assert operator("queue", "list").count("but gives up first") == 1
    assert GIVES_UP not in alice.show(patient)["metadata"]

    publish()
    later = alice.create("c1")
    alice.wait_for_reason(later, "limit")
    assert [explained(it)["days"] for it in (patient, later)] == [14, 1]
