"""Lets nova-api check the `fairshare:` extra specs. Nova finds this module by its entry point."""

from typing import Any

from nova.api.validation.extra_specs import base

from nova_fairshare.nova_compat import definitions

_TYPES = {"string": str, "boolean": bool}


def register() -> list[Any]:
    return [
        base.ExtraSpecValidator(
            name=each.name,
            description=each.description,
            value={"type": _TYPES[each.schema["type"]]}
            | {key: each.schema[key] for key in ("pattern", "enum") if key in each.schema},
        )
        for each in definitions.EXTRA_SPECS
    ]
