"""A parked create, a waiting unshelve, a preemption that has given notice, and budgets."""

try:
    from tests.testbed import client
    from tests.testbed.in_process import ledger
except ImportError:  # where commit fd93fd8 has them
    from tests.cloud import client, ledger

HOSTS = {name: {"VCPU": 8, "MEMORY_MB": 16384} for name in ("h1", "h2", "h3")}
POLICY = {
    "version": 1,
    "groups": {"lab": {"projects": ["lender"]}},
    "pools": {
        "default": {
            "price": {"VCPU": 1},
            "groups": {"lab": {"guarantee": {"VCPU": 8}, "lend": True}},
        }
    },
    "credits": {"groups": {"*": {"budget": {"amount": 100, "charge": "launch"}}}},
}
SHOWN = ()


def leave_work(cloud):
    """Returns the servers, by their part in the story."""
    admin = client.Nova(cloud.url)
    admin.add_flavor("c8", 8, 512)
    admin.add_flavor("spot", 8, 512, {"fairshare:preemptible": "true"})
    lender, borrower, creator, shelver = map(
        admin.acting_as, ("lender", "borrower", "creator", "shelver")
    )
    shelved = shelver.boot("c8")
    shelver.act(shelved, "shelve")
    shelver.wait_for(shelved, "SHELVED_OFFLOADED")
    others = [borrower.boot("c8") for _ in range(2)]
    victim = borrower.boot("spot")  # on the room that is guaranteed to the lender
    owed = lender.create("c8")
    borrower.wait_for_notice(victim, "to be shelved")
    shelver.act(shelved, "unshelve")
    shelver.wait_for_reason(shelved, ("capacity", "guarantee"), "SHELVED_OFFLOADED")
    parked = creator.create("c8", metadata={"job": "42"}, adminPass="kept-secret")
    creator.wait_for_reason(parked, ("capacity", "guarantee"))
    ledger.wait_for_passes(cloud)
    return {"shelved": shelved, "parked": parked, "owed": owed, "victim": victim, "others": others}
