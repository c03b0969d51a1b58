"""nova-fairshare init. It says what it does on standard error, so that its output is only the lines
that nova.conf lacks."""

from nova_fairshare.cmd import with_nova  # which imports Nova, and must be first

# isort: split
import argparse
import contextlib
import json
import os
import pwd
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from nova_fairshare import engine
from nova_fairshare.cmd import common, init_services
from nova_fairshare.cmd.doctor_scheduler import FILTER, WEIGHERS
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, schema
from nova_fairshare.identity import directory, keystone
from nova_fairshare.views import tables
from nova_fairshare.waiting import vault

_ERRORS = (common.Failure, directory.Unavailable, keystone.ERRORS, *database.ERRORS)


def _is_set(name: str) -> bool:
    found = CONF.get_location(name, "fairshare")
    return bool(found and found.location.is_user_controlled)


def _path(option: str, name: str) -> Path:
    """Unless nova.conf says otherwise, the file lies beside it."""
    if _is_set(option) and CONF.fairshare[option]:
        return Path(CONF.fairshare[option])
    usual = CONF.fairshare[option]
    if usual and os.path.lexists(usual):
        return Path(usual)
    folder = os.path.dirname(CONF.config_file[0]) if CONF.config_file else "/etc/nova"
    return Path(folder).absolute() / name


def _give_to_nova(path: Path) -> None:
    """Root's file would be closed to the services."""
    if os.geteuid() == 0:
        with contextlib.suppress(KeyError):
            user = pwd.getpwnam("nova")
            os.chown(path, user.pw_uid, user.pw_gid)


def _first_policy() -> str:
    """Each project is a group of its own, as without a policy, but under its name."""
    names = directory.Directory(CONF)
    spelt = names.spellings("projects", names.project_ids())
    if not spelt:
        raise common.Failure(
            "Keystone lists no project to the user in [service_user] or [placement]"
        )
    listed = (name for name in sorted(spelt) if name != "*" and name.isprintable())
    quoted = (json.dumps(name, ensure_ascii=False) for name in listed)
    groups = ",\n".join(f'    {name}: {{"projects": [{name}]}}' for name in quoted)
    text = f'{{\n  "version": 1,\n  "groups": {{\n{groups}\n  }}\n}}\n'
    try:
        engine.Policy(text.encode())
    except ValueError as error:
        raise common.Failure(f"Keystone's names make no policy: {error}") from None
    return text


class _Init:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._db = args, common.connect(args)
        self.key = _path("key_file", "fairshare.key")
        self.policy = _path("policy_file", "fairshare.json")
        self._stored: bytes | None = None  # the policy
        self._has_content = False
        self._needs_policy_file = True
        self.to_copy: list[Path] = []  # from another controller

    def _done(self, did: str, would: str) -> str:
        return f"Would {would}" if self._args.dry_run else did

    def make_tables(self) -> Iterator[str]:
        if not self._db.read(schema.exists):
            if not self._args.dry_run:
                self._db.write(schema.upgrade)
            yield f"{self._done('Created', 'create')} the tables."
            return
        self._stored, has_requests = self._db.read(schema.content)
        self._has_content = bool(self._stored) or has_requests
        if self._db.read(schema.is_current):
            yield "Kept the tables."
        else:
            yield (
                "Kept the tables, which are of another release. To upgrade them, stop every queue "
                "service and run 'nova-fairshare db sync'."
            )

    def make_key(self) -> Iterator[str]:
        if os.path.lexists(self.key):
            yield f"Kept the key {self.key}."
        elif self._has_content:
            self.to_copy.append(self.key)
            yield (
                f"Made no key, since the database is in use. Copy {self.key} from the first "
                "controller, and run init again. If none has a key, run 'nova-fairshare key "
                "create' on one."
            )
        else:
            if not self._args.dry_run:
                with common.blaming(str(self.key)):
                    vault.create_key(str(self.key))
                    _give_to_nova(self.key)
            yield (
                f"{self._done('Wrote', 'write')} the key {self.key}. Copy it to the other "
                "controllers before you run init there: every conductor needs the same key."
            )

    def make_policy(self) -> Iterator[str]:
        if os.path.lexists(self.policy):
            yield f"Kept the policy {self.policy}."
        elif self._stored == engine.EMPTY and not _is_set("policy_file"):
            self._needs_policy_file = False
            yield "Made no policy, since the cloud runs without a policy file."
        elif self._has_content:
            self.to_copy.append(self.policy)
            yield (
                f"Made no policy, since the database has one. Copy {self.policy} from the first "
                "controller, and run init again."
            )
        else:
            text = _first_policy()
            if not self._args.dry_run:
                with (
                    common.blaming(str(self.policy)),
                    self.policy.open("x", encoding="utf-8") as file,
                ):
                    file.write(text)
                    _give_to_nova(self.policy)
            count = len(json.loads(text)["groups"])
            yield (
                f"{self._done('Wrote', 'write')} the policy {self.policy}, which gives each of "
                f"{count} project(s) an equal share. Every user can see the names of its groups."
            )

    def lines(self) -> list[str]:
        """Each option is given whole, so that it may replace the old one or follow it."""
        now, name = CONF.filter_scheduler, FILTER.rpartition(".")[2]
        wanted = {
            "enabled_filters": [*(it for it in now.enabled_filters if it != name), name],
            "weight_classes": list(dict.fromkeys([*now.weight_classes, *WEIGHERS])),
        }
        available = () if FILTER in now.available_filters else (*now.available_filters, FILTER)
        # Also one that is yet to be copied: a leader with no policy_file publishes an empty policy.
        files = {"policy_file": self.policy} if self._needs_policy_file else {}
        files["key_file"] = self.key
        sections = {
            "filter_scheduler": [
                *(f"available_filters = {each}" for each in available),
                *(f"{key} = {','.join(it)}" for key, it in wanted.items() if it != now[key]),
                *(["host_subset_size = 1"] if now.host_subset_size > 1 else []),
            ],
            "fairshare": [
                f"{key} = {path}"
                for key, path in files.items()
                if str(path) != CONF.fairshare[key] and not _is_set(key)
            ],
        }
        return [line for title, own in sections.items() if own for line in ("", f"[{title}]", *own)]


def _say(text: str) -> None:
    print(tables.escape(text), file=sys.stderr)


def _take(what: str, step: Callable[[], Iterator[str]]) -> bool:
    try:
        for sentence in step():
            _say(sentence)
    except _ERRORS as error:
        needs_role = isinstance(error, keystone.FORBIDDEN)
        advice = " Nova's service user needs the admin role for that." if needs_role else ""
        cause = str(error).rstrip(".")
        _say(f"Could not set up {what}: {cause}.{advice} Correct that, and run init again.")
        return False
    return True


def init(args: argparse.Namespace) -> int:
    with_nova.set_up(args)
    it = _Init(args)
    # Without the database, nobody knows whether this is the first controller.
    has_basics = _take("the tables", it.make_tables) and all(
        [_take("the key", it.make_key), _take("the policy", it.make_policy)]
    )
    others = [
        _take("the endpoints", lambda: init_services.register_endpoints(args)),
        _take("Glance's definitions", lambda: init_services.define_metadata(args)),
    ]
    if not has_basics:
        _say("There are no lines for nova.conf yet: with them, Nova would refuse every server.")
    elif lines := it.lines():
        _say(
            "These lines belong in nova.conf, and keep the filters and weighers that it has. If "
            "nova-scheduler has a file of its own, run init with that too."
        )
        print("\n".join(lines))
    else:
        _say("nova.conf has all the lines that it needs.")
    if not has_basics or not all(others) or it.to_copy:
        return 1
    _say(
        "Next, start nova-fairshare-queue, run fairshare-nova-conductor in place of "
        "nova-conductor, restart nova-scheduler, and run 'nova-fairshare doctor'."
    )
    return 0
