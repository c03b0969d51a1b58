"""doctor, upgrade check, trace and snapshots unprotect, which run in Nova's environment."""

from nova_fairshare.nova_compat import process

# isort: split
import argparse
import dataclasses
import json
import logging

from nova_fairshare.actions import snapshots
from nova_fairshare.cmd import common, doctor, upgrade_check
from nova_fairshare.cmd.findings import Finding
from nova_fairshare.db import clock, database, records, schema
from nova_fairshare.observe import trace
from nova_fairshare.views import tables


def set_up(args: argparse.Namespace) -> None:
    logging.getLogger().addHandler(logging.NullHandler())  # the findings say what matters
    try:
        process.read_configuration(["nova-fairshare", *common.config_arguments(args)])
    except Exception as error:  # a traceback would exit with 1, which means a finding
        raise common.Failure(error) from None


def _in_words(args: argparse.Namespace, finding: Finding) -> str:
    problem = finding.problem
    if "group" in finding.fields:  # which may be a project
        problem = tables.escape(common.namer(args).put_in([problem])[0])
    return f"{finding.check}: {problem}\n  Fix: {finding.fix}"


def examine(args: argparse.Namespace) -> int:
    set_up(args)
    findings = list(doctor.examine())
    if args.format == "json":
        print(json.dumps([dataclasses.asdict(each) for each in findings]))
    else:
        print("\n\n".join(_in_words(args, each) for each in findings) or "No problems found.")
    return 1 if findings else 0


def check_upgrade(args: argparse.Namespace) -> int:
    set_up(args)
    return upgrade_check.run(args.json)


def write_trace(args: argparse.Namespace) -> None:
    set_up(args)
    db, since, record = common.connect(args), max(args.since or 0, 0), trace.Record()
    try:
        if db.read(schema.exists):
            record = common.transact(db, lambda connection: trace.Record.read(connection, since))
        export = trace.Export(record, since)
        rows = sorted(export.rows(), key=lambda row: row["submit"])
    except database.ERRORS as error:
        raise common.Failure(error) from None
    classes = {"VCPU", "MEMORY_MB"}.union(*rows) - set(trace.COLUMNS)
    common.write_csv([*trace.COLUMNS, *sorted(classes, reverse=True)], rows)
    if export.never_ran:
        common.warn(f"left out {export.never_ran} server(s) that never ran")


def unprotect_snapshots(args: argparse.Namespace) -> None:
    set_up(args)
    db = common.connect(args)
    if common.transact(db, records.control).lease_until > clock.now():
        raise common.Failure("stop every queue service first, or it protects them again")
    try:
        released, deleted = snapshots.release(db)
    except Exception as error:
        raise common.Failure(f"some snapshots are still protected; run it again: {error}") from None
    print(f"Unprotected {released} snapshot(s), and deleted {deleted} that no server needs.")
