"""Rebuilds and resizes that do not take place. nova-api has said yes, so the server says why."""

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, terms
from nova_fairshare.nova_compat import shelving, text
from nova_fairshare.nova_compat.rebuilds import Rebuild
from nova_fairshare.waiting import reasons


def _show(server: str, refusal: str | None) -> None:
    if refusal or shelving.REFUSED_KEY in shelving.marks(server):
        shelving.mark(server, {shelving.REFUSED_KEY: refusal and text.for_nova(refusal)})


def _is_to_be_shelved(db: database.Database, server: str) -> bool:
    """If the ledger cannot be read, it may be."""
    found = shelving.look_at(server)
    if found.obstacle:
        return False
    try:
        its_terms = db.read(lambda connection: terms.of_servers(connection, [server]))
    except database.ERRORS:
        return True
    return found.terms.preemptible or any(
        it.stage is not terms.TermStage.LIFTED for it in its_terms
    )


def check_rebuild(db: database.Database, rebuild: Rebuild) -> None:
    """Others' room is planned on the shelve of a server that is preemptible or has a term."""
    obstacle = CONF.fairshare.enforce and rebuild.new_obstacle()
    if obstacle and _is_to_be_shelved(db, rebuild.server):
        reason = (
            f"not rebuilt: with {obstacle} it could not be shelved, as its term or its flavor "
            "calls for; create a new server from that image"
        )
        _show(rebuild.server, reason)
        rebuild.refuse(reason)
    _show(rebuild.server, None)


def note_resize(server: str, owner: tuple[str, str], flavor: str | None, why: str | None) -> None:
    """`why` is None if it goes ahead, and empty if Nova has no host for it."""
    if why is not None:
        cause = why if ": " in why else "capacity: no host has room for it"
        what = f"resized to {flavor[:60]}" if flavor else "migrated"
        why = f"not {what}: {reasons.put_in_names(*owner, cause)}"
    _show(server, why)
