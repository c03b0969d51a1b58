"""What `doctor` and `upgrade check` report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nova_fairshare.engine import Document


@dataclass(frozen=True)
class Finding:
    """Programs rely on `check`, `code` and the keys of `fields`. The sentences may change."""

    check: str
    code: str
    problem: str
    fix: str
    fields: Document = field(default_factory=dict)


Check = Callable[[], Iterator[Finding]]
