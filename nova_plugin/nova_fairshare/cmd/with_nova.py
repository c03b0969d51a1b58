"""doctor and trace, which run in Nova's environment."""

from nova_fairshare.nova_compat import process

# isort: split
import argparse
import json
import logging

from oslo_config import cfg

from nova_fairshare.cmd import common, doctor
from nova_fairshare.db import database
from nova_fairshare.nova_compat import trace

TRACE_COLUMNS = ["submit", "lifetime", "project", "user", "price_factor", "preemptible"]


def _set_up(args: argparse.Namespace) -> None:
    logging.getLogger().addHandler(logging.NullHandler())  # the findings say what matters
    try:
        process.read_configuration(["nova-fairshare", *common.config_arguments(args)])
    except cfg.Error as error:
        raise common.Failure(error) from None


def examine(args: argparse.Namespace) -> int:
    _set_up(args)
    findings = list(doctor.examine())
    if args.format == "json":
        print(json.dumps([each._asdict() for each in findings]))
    else:
        text = "\n\n".join(f"{check}: {problem}\n  Fix: {fix}" for check, problem, fix in findings)
        print(text or "No problems found.")
    return 1 if findings else 0


def write_trace(args: argparse.Namespace) -> None:
    _set_up(args)
    try:
        found = list(trace.rows(args.since))
    except database.ERRORS as error:
        raise common.Failure(error) from None
    rows = sorted(filter(None, found), key=lambda row: row["submit"])
    classes = {"VCPU", "MEMORY_MB"}.union(*rows) - set(TRACE_COLUMNS)
    common.write_csv([*TRACE_COLUMNS, *sorted(classes, reverse=True)], rows)
    if len(found) > len(rows):
        common.warn(f"left out {len(found) - len(rows)} server(s) that never ran")
