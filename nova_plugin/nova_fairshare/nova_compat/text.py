"""Text that quotes a user, made fit for Nova's tables."""

import re

_UNFIT = re.compile("[\0\ud800-\udfff\U00010000-\U0010ffff]")


def for_nova(text: str) -> str:
    """Nova's tables have three bytes to a character. What they cannot hold is escaped."""
    return _UNFIT.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
