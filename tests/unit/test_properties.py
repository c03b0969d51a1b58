"""What holds for any policy and snapshot."""

import json
import random

import pytest

from nova_fairshare import engine
from tests.unit import clouds, reference

SEEDS = range(150)
THREE_POOLS = ["p", "q", "r"]


def run_round(policy, snapshot):
    return engine.Policy(engine.encode(policy)).plan(engine.encode(snapshot))


def test_one_pool_starts_requests_in_the_order_of_the_rules():
    started = 0
    for seed in SEEDS:
        policy, snapshot = clouds.generate(seed, ["p"])
        starts = run_round(policy, snapshot)["start"]
        pool = reference.Pool(policy, snapshot, "p")
        waiting = [request for request in snapshot["waiting"] if pool.admits(request, ever=True)]
        while waiting:
            waiting.remove(request := pool.best(waiting))
            if pool.admits(request):
                start = starts.pop(0)
                assert start["id"] == request["id"], seed
                pool.start(request, start["hosts"])
                started += 1
        assert not starts, seed
    assert started > 3 * len(SEEDS)


def test_nothing_is_overfilled_left_waiting_or_wrongly_refused():
    for seed in SEEDS:
        policy, snapshot = clouds.generate(seed, THREE_POOLS)
        plan = run_round(policy, snapshot)
        pools = {name: reference.Pool(policy, snapshot, name) for name in THREE_POOLS}
        unanswered = {request["id"]: request for request in snapshot["waiting"]}
        for start in plan["start"]:
            pools[start["pool"]].start(unanswered.pop(start["id"]), start["hosts"])
        for key, has_hope in (("wait", True), ("refuse", False)):
            for request in (unanswered.pop(answer["id"]) for answer in plan[key]):
                assert not any(pool.admits(request) for pool in pools.values()), seed
                assert any(p.admits(request, ever=True) for p in pools.values()) == has_hope, seed
        assert not unanswered, seed


def test_the_order_of_lists_and_keys_changes_nothing():
    for seed in SEEDS:
        documents = clouds.generate(seed, THREE_POOLS)
        rng = random.Random(seed)
        mixed = [clouds.shuffled(document, rng) for document in documents]
        assert run_round(*mixed) == run_round(*documents), seed


def _places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from _places(value[key])


@pytest.mark.parametrize("junk", [None, True, -1, 0, 0.5, 1e15, 2**63, "", "x", "50%", [], [1], {}])
def test_any_wrong_value_gives_a_plan_or_an_error_with_its_place(junk):
    for seed in SEEDS:
        documents = json.loads(json.dumps(clouds.generate(seed, ["p", "q"])))
        rng = random.Random(seed)
        container, key = rng.choice(list(_places(rng.choice(documents))))
        container[key] = junk
        try:
            plan = run_round(*documents)
        except ValueError as error:
            places = (
                "line",
                "version",
                "groups",
                "pools",
                "hosts",
                "servers",
                "waiting",
                "history",
            )
            assert str(error).startswith(places), seed
        else:
            answers = plan["start"] + plan["wait"] + plan["refuse"]
            assert len(answers) == len(documents[1]["waiting"]), seed
