"""What an operator should look into, in words."""

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.policy import names
from nova_fairshare.views import action_troubles, ownerless, terms

SERVERS_NAMED = 5


def _of_policy(connection: sa.Connection) -> list[str]:
    """What is wrong with the policy, or between the policy and the cloud."""
    fault = records.note(connection, "policy_fault", "")
    return [
        *records.note(connection, "warnings", []),
        *(each["text"] for each in ownerless.warnings(connection)),
        *(names.warning(*each) for each in records.note(connection, "unknown_names", [])),
        *(
            f"the aggregate {new!r} has been renamed, and still counts as {old!r} in the policy"
            for new, old in records.note(connection, "renamed_aggregates", {}).items()
        ),
        *([f"the last good policy is in force; {fault}"] if fault else []),
    ]


def _of_unallocated(servers: list[str]) -> list[str]:
    more = ", and others" if len(servers) > SERVERS_NAMED else ""
    text = (
        f"{len(servers)} server(s) have no allocation in Placement, and are counted by their "
        f"flavors: {', '.join(servers[:SERVERS_NAMED])}{more}. "
        "'nova-manage placement heal_allocations' mends that"
    )
    return [text] if servers else []


def read(connection: sa.Connection) -> list[str]:
    paused, overdue = terms.pause(connection), len(terms.overdue(connection))
    return [
        *([f"{paused}; 'nova-fairshare resume' ends the pause"] if paused else []),
        *([f"{overdue} server(s) keep their room past their end"] if overdue else []),
        *_of_unallocated(records.note(connection, "unallocated", [])),
        *action_troubles.warnings(connection),
        *_of_policy(connection),
    ]
