"""The mail addresses that Keystone has for users."""

import re

from nova_fairshare.identity import directory

# A user may be able to edit theirs, so it must be one plain address and no other part of a header.
_ADDRESS = re.compile(r"(?!.*=\?)[\w.%+'=-]+@[\w.-]+", re.ASCII)


class Addresses(directory.Directory):
    def of(self, user: str) -> str | None:
        """Raises directory.Unavailable."""
        if not self._client:
            raise directory.Unavailable("nova.conf has no [service_user] to ask Keystone as")
        with self._asking():
            found = self._show("users", user)
        address = str(found.get("email") or "").strip()
        return address if _ADDRESS.fullmatch(address) else None
