"""Every scheduler hint and extra spec of ours, as Glance's metadata definitions describe one.

Horizon builds its forms from these, and nova-api checks extra specs by them.
"""

from typing import Any, NamedTuple

_TIME = r"([0-9.]+|([0-9.]+ *[smhdwSHDW] *)+|([0-9]+-)?[0-9]+:[0-5][0-9]:[0-5][0-9])"
_ANY_TIME = {"type": "string", "pattern": f"^{_TIME}$"}
_TERM = {"type": "string", "pattern": f"^(?=.*[1-9]){_TIME}$"}


class Definition(NamedTuple):
    name: str
    title: str
    description: str
    schema: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"title": self.title, "description": self.description} | self.schema


def _one_of(*words: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(words)}


def _flag(default: bool) -> dict[str, Any]:
    return {"type": "boolean", "default": default}


HINTS = (
    Definition(
        "fairshare:time_limit",
        "Time limit",
        "How long the server is to run, such as 90m, 3h or 7d. A short time may start sooner.",
        _TERM,
    ),
    Definition(
        "fairshare:min_time_limit",
        "Shortest time limit",
        "Start sooner with less time than you have asked for, but no less than this, such as 2h.",
        _TERM,
    ),
    Definition(
        "fairshare:max_wait",
        "Longest wait",
        "Give up after waiting this long, such as 2h. With 0, the server never waits.",
        _ANY_TIME,
    ),
    Definition(
        "fairshare:not_before",
        "Earliest start",
        "Start no earlier than this, such as 2027-03-09T09:00+01:00. With no offset, it is UTC.",
        {"type": "string", "pattern": r"^[0-9]{4}-[0-9]{2}-[0-9]{2}.*$"},
    ),
    Definition(
        "fairshare:at_end",
        "At the end of its time",
        "Delete the server and its disk when its time is over.",
        _one_of("delete"),
    ),
    Definition(
        "fairshare:on_poweroff",
        "When it powers itself off",
        "Give up its room when the guest powers itself off. It is deleted only if it has written "
        "the line 'fairshare: done' to its console, and is otherwise shelved.",
        _one_of("shelve", "delete"),
    ),
    Definition(
        "fairshare:together",
        "Start all together",
        "Turn this off to let the servers of one launch wait and start one by one.",
        _flag(True),
    ),
    Definition(
        "fairshare:pool",
        "Pool",
        "Use only this pool of hosts.",
        {"type": "string", "maxLength": 255},
    ),
    Definition(
        "fairshare:group_size",
        "Size of the server group",
        "How many servers its server group will have, so that all find room on one host.",
        {"type": "integer", "minimum": 1, "maximum": 1_000_000},
    ),
)

EXTRA_SPECS = (
    Definition(
        "fairshare:price_factor",
        "Price factor",
        "Multiplies the price of the server's pool.",
        {"type": "string", "pattern": r"^([0-9]{1,6}(\.[0-9]{0,6})?|\.[0-9]{1,6})$"},
    ),
    Definition(
        "fairshare:preemptible",
        "Preemptible",
        "Whether the server may be taken to make room for another group.",
        _flag(False),
    ),
    Definition(
        "fairshare:preempt_action",
        "When preempted",
        "What happens to a preempted server. The default is shelve.",
        _one_of("shelve", "delete"),
    ),
    Definition(
        "fairshare:max_time_limit",
        "Longest time limit",
        "Lowers the longest term of the server: seconds, or a time such as 12h.",
        _TERM,
    ),
    Definition(
        "fairshare:migrate",
        "May be moved",
        "Turn this off to have the server live-migrated only for a drain.",
        _flag(True),
    ),
)


def _namespace(
    name: str, title: str, target: dict[str, str], own: tuple[Definition, ...]
) -> dict[str, Any]:
    return {
        "namespace": f"FairShare::{name}",
        "display_name": title,
        "description": "Read by nova-fairshare.",
        "visibility": "public",
        "protected": False,
        "resource_type_associations": [target],
        "properties": {each.name: each.to_json() for each in own},
    }


NAMESPACES = (
    _namespace(
        "Hints",
        "Time Limit and Waiting",
        {"name": "OS::Nova::Server", "properties_target": "scheduler_hints"},
        HINTS,
    ),
    _namespace("Flavor", "Fair Share", {"name": "OS::Nova::Flavor"}, EXTRA_SPECS),
)
