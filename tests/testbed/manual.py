"""The policies of the manual."""

import json
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), it) for key, it in new.items()}


def recommended_with(keys):
    """As a how-to edits it. A group that another follows is taken out."""
    policy = _merged(json.loads((DOCS / "examples/university-policy.json").read_text()), keys)
    former = {group.get("was") for group in policy["groups"].values()}
    return policy | {"groups": {k: it for k, it in policy["groups"].items() if k not in former}}
