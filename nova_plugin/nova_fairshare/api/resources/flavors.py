"""How many servers of each flavor could start now, or else the expected wait."""

import time

from oslo_config import cfg
from oslo_log import log

from nova_fairshare.api.call import Call
from nova_fairshare.api.costly import Costly
from nova_fairshare.api.errors import Refusal
from nova_fairshare.api.routing import PAGING, READER, Route, Rule
from nova_fairshare.engine import Document
from nova_fairshare.nova_compat import flavor_client
from nova_fairshare.views import flavors

LOG = log.getLogger(__name__)

SEE = Rule("flavors", READER, "See how many servers of each flavor the project could start.")

RETRY_SECONDS = 30  # for which a scheduler that has not answered ties up no other thread


_Owner = tuple[str, str | None]  # a project and a user


class _Outlooks:
    """Hosts are kept per project, and what fits per user, since limits and credits bind users."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._scheduler = flavor_client.FlavorClient(conf)
        self._hosts, self._rows = Costly[Document](), Costly[list[Document]]()
        self._estimated, self._down_until = Costly[list[Document]](), 0.0

    def _ask(self, project: str) -> Document:
        if time.monotonic() >= self._down_until:
            try:
                return self._scheduler.of_project(project)
            except flavor_client.NoAnswer as error:
                LOG.warning("nova-scheduler cannot be asked about flavors: %s", error)
                self._down_until = time.monotonic() + RETRY_SECONDS
        raise Refusal(503, "scheduler_unavailable", "Nova's scheduler does not answer.")

    def _work_out(self, call: Call, judged: Document, owner: _Owner) -> list[Document]:
        question = call.read(lambda connection: flavors.Question(connection, judged, *owner))
        rows = question.ask(with_estimates=question.has_quick_estimates)
        if any(row["estimate_pending"] for row in rows):
            self._estimated.begin(owner, lambda: question.ask(with_estimates=True))
        return rows

    def of(self, call: Call, project: str, user: str | None) -> list[Document]:
        """In a large cloud the estimates take seconds, so they follow in a later answer."""
        judged, owner = self._hosts.get(project, lambda: self._ask(project)), (project, user)
        rows = self._rows.get(owner, lambda: self._work_out(call, judged, owner))
        return flavors.with_estimates_of(rows, self._estimated.ready(owner) or [])


def index(call: Call) -> Document:
    project = call.filter().project or call.project
    found = call.kept(_Outlooks).of(call, project, call.user if project == call.project else None)
    return call.page("flavors", found, lambda row: [row["flavor"]])


ROUTES = [Route("GET", "/v1/flavors", index, SEE, ("project", *PAGING))]
