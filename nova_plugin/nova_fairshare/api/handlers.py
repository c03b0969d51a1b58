"""The resources. Each handler authorizes, validates, reads, and returns a document."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa
import webob
from oslo_context import context
from oslo_policy import policy
from oslo_utils import strutils
from webob import exc

from nova_fairshare.engine import Document
from nova_fairshare.views import rows

MAX_LIMIT = 1000


class Call:
    """One request with a valid token."""

    def __init__(
        self, request: webob.Request, enforcer: policy.Enforcer, db: sa.Connection
    ) -> None:
        self._request, self._enforcer, self._db = request, enforcer, db
        self._caller = context.RequestContext.from_environ(request.environ)
        self._project = str(self._caller.project_id)

    def _may(self, rule: str) -> bool:
        target = {"project_id": self._caller.project_id, "user_id": self._caller.user_id}
        return bool(
            self._caller.project_id
            and self._enforcer.authorize(f"fairshare:{rule}", target, self._caller)
        )

    def _require(self, rule: str, *parameters: str) -> None:
        if not self._may(rule):
            raise exc.HTTPForbidden(f"The policy does not allow fairshare:{rule}.")
        if set(self._request.GET) - set(parameters):
            raise exc.HTTPBadRequest(f"The parameters here are: {', '.join(parameters) or 'none'}.")

    def _wants_all(self) -> bool:
        try:
            wanted = strutils.bool_from_string(self._request.GET.get("all_projects", "false"), True)
        except ValueError:
            raise exc.HTTPBadRequest("all_projects must be true or false.") from None
        if wanted and not self._may("all_projects"):
            raise exc.HTTPForbidden("The policy does not allow fairshare:all_projects.")
        return wanted

    def _page(
        self, name: str, found: list[Document], key: Callable[[Document], list[str]]
    ) -> Document:
        """A marker is the key of the last row seen. Rows are in its order, so that row may go."""
        query = self._request.GET
        try:
            limit = min(
                strutils.validate_integer(query.get("limit", MAX_LIMIT), "limit", 1), MAX_LIMIT
            )
        except ValueError:
            raise exc.HTTPBadRequest("limit must be a whole number from 1.") from None
        keyed = sorted((("\t".join(key(row)), row) for row in found), key=lambda each: each[0])
        rest = [each for each in keyed if each[0] > query.get("marker", "")]
        page: Document = {name: [row for _, row in rest[:limit]], "links": []}
        if len(rest) > limit:
            following = urlencode({**query, "marker": rest[limit - 1][0]})
            page["links"].append({"rel": "next", "href": f"{self._request.path_url}?{following}"})
        return page

    def list_queue(self) -> Document:
        self._require("queue", "all_projects", "limit", "marker")
        found = rows.queue(self._db, None if self._wants_all() else self._project)
        return self._page("queue", found, lambda row: [row["submitted_at"], row["server"]])

    def show_queue(self, server: str) -> Document:
        """Another project's server looks the same as one that does not wait."""
        self._require("queue")
        found = rows.queue(self._db, None if self._may("all_projects") else self._project)
        for row in found:
            if row["server"] == server.lower():
                return {"request": row}
        raise exc.HTTPNotFound("No such server is waiting.")

    def list_shares(self) -> Document:
        self._require("shares", "limit", "marker")
        is_admin = self._may("all_projects")
        found = rows.shares(self._db) if is_admin else rows.shares_for(self._db, self._project)
        return self._page("shares", found, lambda row: [row["pool"], *row["path"]])

    def list_credits(self) -> Document:
        self._require("credits", "all_projects", "limit", "marker")
        own: Any = [("users", self._caller.user_id)]
        own += (("groups", group) for group in rows.policy(self._db).lineage(self._project))
        found = rows.credits(self._db, None if self._wants_all() else own)
        return self._page("credits", found, lambda row: [row["kind"], row["name"]])
