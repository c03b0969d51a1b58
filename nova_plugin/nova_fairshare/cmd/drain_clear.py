"""drain --clear, which runs in Nova's environment so that it can say what Nova would move."""

from nova_fairshare.cmd import with_nova

# isort: split
import argparse
import json

import oslo_messaging
import sqlalchemy as sa

from nova_fairshare.changes import booking_changes
from nova_fairshare.cmd import bookings, common, drains
from nova_fairshare.engine import Document
from nova_fairshare.ledger.moves import Destinations
from nova_fairshare.observe import drain_preview
from nova_fairshare.views import drains as drain_views
from nova_fairshare.views import snapshot


def _preview(connection: sa.Connection, asked: Document) -> tuple[Document, list[Document]]:
    facts = snapshot.facts(connection, from_pages=False)
    drains.ask(facts, asked)  # a mistake is told before Nova is asked
    facts = drain_preview.examined(connection, facts, frozenset(asked["hosts"]))
    answer = drains.ask(facts, asked)
    return answer, drain_views.servers(answer["clearing"], facts.allocations, asked["clear"])


def drain(args: argparse.Namespace) -> int:
    with_nova.set_up(args)
    own = {"clear": args.clear, "notice": args.notice}
    try:
        asked = booking_changes.tidied(bookings.with_place_and_time(args, own))
        answer, found = common.transact(common.connect(args), lambda db: _preview(db, asked))
    except booking_changes.Invalid as error:
        raise common.Failure(error) from None
    except oslo_messaging.MessagingException as error:
        raise common.Failure(f"nova-scheduler cannot be asked about the moves: {error}") from None
    found = common.with_names(args, found)
    if not common.transact(common.connect(args), Destinations.read).may_move:
        common.warn("nothing moves while moves are paused or stopped; see 'nova-fairshare status'")
    drains.warn_of_notice(found, answer, drain_views.notice_of(asked))
    if not args.dry_run:
        return bookings.make_drain(args, own, found)
    if args.format == "json":
        print(json.dumps({"clearing": found}))
    else:
        print("Nothing has been changed.")
        drains.print_clearing(args, found)
    return 0
