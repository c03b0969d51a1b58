"""The mail addresses that Keystone has for users."""

import re

from nova_fairshare.identity import directory

# A user may be able to edit theirs, so it must be one plain address and no other part of a header.
_ADDRESS = re.compile(r"(?!.*=\?)[\w.%+'=-]+@[\w.-]+", re.ASCII)


class Addresses(directory.Directory):
    def of(self, user: str) -> str | None:
        """Raises directory.Unavailable."""
        with self._asking():
            found = self._show("users", user) if self._client else {}
        address = str(found.get("email") or "").strip()
        return address if _ADDRESS.fullmatch(address) else None
