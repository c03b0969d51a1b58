"""servers, extend, end, pause and resume."""

from typing import Any

from nova_fairshare.cmd import arguments


def _add_servers(parser: Any) -> None:
    parser.add_argument("servers", nargs="+", metavar="SERVER", help="its name or id")
    parser.add_argument("--project", help="in which to look for those names")


def add_to(commands: Any) -> None:
    purpose = "list the servers that have a term, are idle, or have been shelved"
    servers = arguments.command(commands, "servers", "terms:servers", purpose, arguments.ANY_FORMAT)
    arguments.add_filters(servers, "group", "project")
    servers.add_argument("--state", help="only those in this state, such as idle or shelved")

    purpose = "give servers one later end: by default, the latest that their users could have"
    extend = arguments.command(commands, "extend", "terms:extend", purpose, arguments.TABLE_OR_JSON)
    _add_servers(extend)
    end = extend.add_mutually_exclusive_group()
    end.add_argument("--for", dest="time_limit", metavar="TIME", help="from now, such as 3d")
    end.add_argument("--until", metavar="DATE", help="in UTC, unless it has an offset")
    extend.add_argument(
        "--force", action="store_true", help="even beyond the maximum, or if it delays others"
    )

    purpose = "give servers an earlier end, at which they are shelved"
    ending = arguments.command(commands, "end", "terms:end", purpose, arguments.TABLE_OR_JSON)
    _add_servers(ending)
    when = ending.add_mutually_exclusive_group(required=True)
    when.add_argument("--in", dest="seconds", metavar="TIME", help="the notice, such as 1d")
    when.add_argument("--cancel", action="store_true", help="take back such an end")
    ending.add_argument("--reason", default="", help="shown to the servers' users")

    pause = arguments.command(commands, "pause", "terms:pause", "pause endings and preemptions")
    pause.add_argument("--reason", default="", help="shown by status")
    arguments.command(commands, "resume", "terms:resume", "undo a pause")
