"""check and plan."""

from typing import Any

from nova_fairshare.cmd import arguments


def add_to(commands: Any) -> None:
    check = arguments.command(
        commands, "check", "offline:check", "check a policy file", ("text", "json"), offline=True
    )
    check.add_argument("policy", metavar="POLICY")
    check.add_argument("--strict", action="store_true", help="exit with 1 if there is a warning")

    plan = arguments.command(
        commands,
        "plan",
        "plan:plan",
        "run one round on a snapshot, changing nothing",
        arguments.TABLE_OR_JSON,
        offline=True,
    )
    plan.add_argument("--policy", metavar="FILE", help="default: one pool, a group per project")
    plan.add_argument("--snapshot", metavar="FILE", required=True)
    arguments.add_long(plan)
