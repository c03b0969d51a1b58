"""The cores that are kept beside guaranteed GPUs, and the requests that they hold up."""

import time

from nova_fairshare import engine


def policy_with(guarantees, **settings):
    groups = {name: {"projects": [name]} for name in guarantees}
    terms = {name: {"guarantee": amounts} for name, amounts in guarantees.items()}
    pools = {"default": {"groups": terms} | settings}
    return engine.Policy(engine.encode({"version": 1, "groups": groups, "pools": pools}))


def snapshot_of(hosts, waiting):
    listed = [
        {"name": f"h{n}", "capacity": {"VCPU": cores, "PGPU": gpus}}
        for n, (cores, gpus) in enumerate(hosts)
    ]
    return engine.encode({"version": 1, "hosts": listed, "waiting": waiting})


def request(name, project, cores, count=1):
    return {"id": name, "project": project, "resources": {"VCPU": cores}, "count": count}


def test_like_requests_of_guaranteed_groups_share_one_look_at_the_hosts():
    policy = policy_with({"ml": {"PGPU": 2000, "VCPU": 2000}, "web": {"VCPU": 8}})

    def seconds(project):
        waiting = [request(f"r{n}", project, 8) for n in range(4000)]
        snapshot = snapshot_of([(8, 1)] * 2000, waiting)
        began = time.process_time()
        assert not policy.plan(snapshot)["start"]
        return time.process_time() - began

    assert seconds("web") < 5 * seconds("other")
