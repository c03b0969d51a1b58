"""The policy that the queue service is to publish."""

from oslo_log import log

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.identity import keystone
from nova_fairshare.policy import names

LOG = log.getLogger(__name__)


class NoPolicy(Exception):
    pass


def read_file() -> engine.Policy:
    """Raises ValueError."""
    path = CONF.fairshare.policy_file
    return engine.load_policy(
        engine.read_file(path, engine.MAX_POLICY_BYTES) if path else engine.EMPTY
    )


def look_up(kind: str, text: str) -> str | None:
    """Without Keystone, or the right to ask it, everything is taken to be an id."""
    client = keystone.client()
    try:
        return client.find(kind, text) if client else text.lower()
    except keystone.FORBIDDEN:
        return text.lower() if names.ID.fullmatch(text) else None
    except keystone.ERRORS as error:
        raise ConnectionError(error) from error


class PolicyFile:
    def __init__(self, known: names.Names) -> None:
        self.resolver = names.Resolver(known)
        self.fault: str | None = None
        self._last: tuple[engine.Policy, names.Names, engine.Policy] | None = None

    def read(self, published: engine.Policy | None) -> engine.Policy:
        """The file with ids for its names, or the last good policy while the file is bad."""
        try:
            written = read_file()
            self.resolver.refresh(written, look_up)
            if not self._last or self._last[:2] != (written, self.resolver.names):
                known = {kind: dict(each) for kind, each in self.resolver.names.items()}
                self._last = written, known, names.with_ids(written, known)
        except ValueError as error:
            fault = f"{CONF.fairshare.policy_file}: {error}"
            if not published:
                raise NoPolicy(fault) from None
            if fault != self.fault:
                LOG.error("Keeping the last good policy. %s", fault)
            self.fault = fault
            return published
        self.fault = None
        return self._last[2]
