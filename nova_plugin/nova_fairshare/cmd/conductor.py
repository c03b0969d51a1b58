"""fairshare-nova-conductor. It takes nova-conductor's arguments, and may be linked to that name."""

from nova_fairshare.nova_compat import process

# isort: split
import sys

from nova_fairshare.nova_compat.checks import UnsupportedNova
from nova_fairshare.waiting.vault import VaultError

MANAGER = "nova_fairshare.conductor.manager.FairShareConductor"


def main() -> int:
    process.use_conductor_manager(MANAGER)
    try:
        process.run_conductor()
    except (UnsupportedNova, VaultError) as error:
        print(f"fairshare-nova-conductor: {error}", file=sys.stderr)
        return 2
    return 0
