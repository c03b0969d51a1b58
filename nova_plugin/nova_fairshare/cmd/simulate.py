"""nova-fairshare simulate."""

import argparse
import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nova_fairshare import engine, zones
from nova_fairshare.cmd import common, simulate_inputs, simulate_tables
from nova_fairshare.cmd.parsers.simulate import BASELINES
from nova_fairshare.cmd.simulate_tables import Results
from nova_fairshare.engine import Document


def _baselines(args: argparse.Namespace) -> list[str]:
    """EASY always knows the time limits, so "all" has it only if the other runs know them too."""
    if "all" not in args.baseline:
        return list(args.baseline)
    return [
        name for name in BASELINES if name != "easy" or args.time_limits or name in args.baseline
    ]


def _runs(args: argparse.Namespace, snapshot: bytes) -> dict[str, tuple[engine.Policy, Document]]:
    """The baselines keep the first policy's groups, limits and credits."""
    paths = list(dict.fromkeys(args.policy or [None]))
    stems = [Path(path).stem if path else "equal-shares" for path in paths]
    labels = (
        stems
        if len({*stems, *BASELINES}) == len(stems) + len(BASELINES)
        else [os.path.join(".", str(path)) for path in paths]
    )
    runs: dict[str, tuple[engine.Policy, Document]] = {
        label: (simulate_inputs.policy(path, snapshot), {})
        for label, path in zip(labels, paths, strict=True)
    }
    for name in _baselines(args):
        runs[name] = runs[labels[0]][0], BASELINES[name]
    return runs


def _zone_settings(args: argparse.Namespace, policies: Iterable[engine.Policy]) -> Document:
    """The same for every run, so that all replay the same trace."""
    if args.time_zone is not None:
        if not (found := engine.time_zones([args.time_zone])):
            raise common.Failure(
                f"--time-zone: {args.time_zone!r} is not a known zone, such as Europe/Zurich"
            )
        return {"time_zone": found}
    named = {
        zones.find(booking["time_zone"])
        for policy in policies
        for pool in policy.document.get("pools", {}).values()
        for booking in pool.get("bookings", {}).values()
        if "time_zone" in booking
    }
    if len(named) > 1:
        common.warn("the bookings have several zones, so dates are read in UTC; give --time-zone")
    return {"sacct_time_zone": engine.time_zones(named)} if len(named) == 1 else {}


def _run_all(args: argparse.Namespace) -> Results:
    with common.blaming(args.snapshot or "--hosts"):
        if args.snapshot:
            snapshot = simulate_inputs.hosts_of(args.snapshot)
        else:
            snapshot = simulate_inputs.hosts(args.hosts)
    shared: Document = {"time_limits": args.time_limits}
    if args.max_wait is not None:
        with common.blaming("--max-wait"):
            shared["max_wait"] = engine.duration(args.max_wait)
    if args.start is not None:
        shared["start"] = args.start
    results: Results = {}
    with common.blaming(args.trace):
        trace = simulate_inputs.trace(args.trace)
        runs = _runs(args, snapshot)
        shared |= _zone_settings(args, (policy for policy, _ in runs.values()))
        for label, (policy, settings) in runs.items():
            with tqdm(
                desc=label,
                total=100,
                leave=False,
                disable=None,
                bar_format="{l_bar}{bar}| {elapsed}",
            ) as bar:
                usual = {
                    "max_wait": policy.default_max_wait,
                    "runs": bool(args.runs and not results),
                }
                results[label] = policy.simulate(
                    snapshot,
                    trace,
                    lambda done: bar.update(int(100 * done) - bar.n),
                    **usual | shared | settings,
                )
    return results


def _print(args: argparse.Namespace, results: Results) -> None:
    if args.format == "json":
        first, *others = results
        document = {"run": first, "others": {each: results[each] for each in others}}
        print(json.dumps(results[first] | document))
        return
    details = simulate_tables.details(results) if args.long else []
    tables = [*details, simulate_tables.summary(results)]
    print("\n\n".join(common.table(*each, long=args.long) for each in tables))


def _write_runs(path: str, runs: list[list[Any]]) -> None:
    keys = ("project", "user", "submit", "start", "end", "count")
    classes = sorted({name for *_, size in runs for name in size}, reverse=True)
    rows = (
        dict(zip(keys, map(_whole, run), strict=True)) | dict.fromkeys(classes, 0) | size
        for *run, size in runs
    )
    with (
        common.blaming(path),
        open(path, "w", encoding="utf-8", newline="") as file,
        contextlib.redirect_stdout(file),
    ):
        common.write_csv([*keys, *classes], rows)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def simulate(args: argparse.Namespace) -> None:
    if args.report:
        try:
            from nova_fairshare.cmd import simulate_html
        except ImportError:
            raise common.Failure(
                "--report needs matplotlib: install the extra named report"
            ) from None
    results = _run_all(args)
    if args.runs:
        _write_runs(args.runs, simulate_tables.first_of(results).pop("runs"))
    for note in simulate_tables.notes(results):
        common.warn(note)
    _print(args, results)
    if args.report:
        with common.blaming(args.report):
            page = simulate_html.render(Path(args.trace).name, results)
            Path(args.report).write_text(page, encoding="utf-8")
