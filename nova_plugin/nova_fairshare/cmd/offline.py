"""check and key create, which need neither Nova nor the database."""

import argparse
import json

from nova_fairshare import engine
from nova_fairshare.cmd import common

# Without hosts, every guarantee has shrunk and every aggregate is empty.
_ABOUT_HOSTS = ("guarantee_shrunk", "unknown_aggregate")


def check(args: argparse.Namespace) -> int:
    """An ambiguous time is refused here, although the queue service still reads it."""
    policy = common.read_policy(args.policy)
    found = [
        each
        for each in policy.plan(engine.EMPTY)["warning_details"]
        if each["code"] not in _ABOUT_HOSTS
    ]
    if errors := [each["text"] for each in found if each["code"] == "ambiguous_time"]:
        raise common.Failure("\n".join(f"{args.policy}: {each}" for each in errors))
    if args.format == "json":
        print(json.dumps({"pools": sorted(policy.pools), "warnings": found}))
    else:
        for each in found:
            common.warn(f"{each['text']} [{each['code']}]")
        verdict = f"valid, with {len(found)} warning(s)" if found else "valid"
        print(f"{args.policy}: {verdict}; pools: {', '.join(sorted(policy.pools))}")
    return 1 if found and args.strict else 0


def create_key(args: argparse.Namespace) -> None:
    from nova_fairshare.waiting import vault

    with common.blaming(args.file):
        vault.create_key(args.file)
    print(f"Wrote {args.file}. Give every conductor a copy that only Nova's user can read.")
