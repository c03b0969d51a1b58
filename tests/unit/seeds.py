"""Runs a property on seeded clouds: a few by default, or as many as PROPERTY_SEEDS says."""

import math
import os
from collections import Counter


def each_seed(quick, most=math.inf, **least):
    """Turns `check(seed, seen)` into a test of `quick` seeds, which names all seeds that fail.
    A check that takes seconds for each seed sets `most`.

    A property proves nothing if its case never arises. So the check counts cases in `seen`, and
    `least` says how many of each an average seed must give.
    """

    def decorate(check):
        def test():
            count = min(int(os.environ.get("PROPERTY_SEEDS", quick)), most)
            seen, failures = Counter(), {}
            for seed in range(count):
                try:
                    check(seed, seen)
                except AssertionError as failure:
                    failures[seed] = failure
            if failures:
                first = next(iter(failures.values()))
                raise AssertionError(f"seeds that fail: {list(failures)}") from first
            rare = {case: seen[case] for case in least if seen[case] < least[case] * count}
            assert count < quick or not rare, f"too few of these cases in {count} seeds"

        test.seeded = check  # so `pytest -k seeded` selects these tests
        return test

    return decorate
