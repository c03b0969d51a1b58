"""What users and operators see, with the real client and the real command."""

import requests

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings

URL = settings.URLS["fairshare-api"]


def get(url, token=None):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, headers={"X-Auth-Token": token} if token else {}, timeout=60)


def test_a_member_sees_why_a_server_waits_and_nobody_else_does(physics, full, openstack, operator):
    ledger.publish(
        groups={"lab": {"projects": ["physics@Default"]}},
        pools={
            "default": {"price": {"VCPU": 1}, "groups": {"lab": {"limit": {"MEMORY_MB": "64GiB"}}}}
        },
        credits={"users": {"physics": {"budget": {"amount": 500, "refill": "monthly"}}}},
    )
    server = physics.create("c16", name="big", adminPass="s3cret-pass")
    physics.wait_for_reason(server, "capacity")
    operator("credit", "grant", "--user", "physics", "25")

    shown = openstack("physics", "fairshare", "queue", "show", "big", "-f", "json")
    assert (shown["server"], shown["position"], shown["reason"]) == (server, 1, "capacity")
    assert [shown[f"{key}_name"] for key in ("server", "project", "user")] == [
        "big",
        "physics",
        "physics",
    ]
    assert "ask for a smaller flavor" in shown["advice"]
    assert "16 VCPU, 16 GiB" in openstack("physics", "fairshare", "queue", "list")
    listed = operator("queue", "list", "--project", "physics@Default")
    assert "| big    | 1 in default | physics |" in listed
    (share,) = openstack("physics", "fairshare", "share", "list", "-f", "json")
    assert (share["Group"], share["Limit"], share["Waiting"]) == ("lab", {"MEMORY_MB": 65536}, 1)
    assert (
        openstack("physics", "fairshare", "credit", "show", "-f", "value", "-c", "Balance")
        == "525.0\n"
    )
    assert server in openstack("admin", "fairshare", "queue", "list", "--all-projects", "-f", "csv")
    assert "is not waiting" in openstack("biology", "fairshare", "queue", "show", server, status=1)

    paths = [
        "queue",
        f"queue/{server}",
        "shares",
        "credits",
        "queue?all_projects=1",
        "credits?all_projects=1",
    ]
    stranger, admin = api.nova("biology").token, api.nova("admin").token
    (row,) = ledger.rows("requests")
    private = (server, api.find("project", "physics"), api.find("user", "physics"), "physics")
    secrets = (
        "s3cret-pass",
        physics.token,
        row["trust"],
        row["sealed"].decode()[:40],
        settings.password(),
    )
    for path in paths:
        assert get(f"{URL}/v1/{path}").status_code == 401
        assert not any(each in get(f"{URL}/v1/{path}", stranger).text for each in private)
        answer = get(f"{URL}/v1/{path}", admin)
        assert answer.ok
        assert not any(each in answer.text for each in secrets)
    assert get(f"{URL}/healthcheck").ok
    assert 'fairshare_waiting_servers{reason="capacity"} 1.0' in get(settings.URLS["metrics"]).text


def test_doctor_is_clean_until_conductors_or_keystone_disagree_with_it(operator):
    until(lambda: ledger.rows("control")[0]["leader"], "a leader")
    assert operator("doctor") == "No problems found.\n"
    misspelt = {"groups": {"g": {"projects": ["fysics"]}}, "credits": {"users": {"nobody": {}}}}
    ledger.publish(**misspelt, pools={"default": {"price": {"VCPU": 1}}})
    processes.start("stock-conductor")

    def findings():
        return {
            each["check"]: each["problem"]
            for each in operator("doctor", "--format", "json", status=1)
        }

    until(
        lambda: findings().keys() == {"project", "user", "conductor"}, "three findings", timeout=120
    )
    processes.stop("keystone", "stock-conductor", *processes.CONDUCTORS)
    found = findings()
    assert (found.keys(), found["conductor"]) == (
        {"keystone", "conductor"},
        "No conductor answers.",
    )
