"""Those of doctor's checks that work while our services are stopped, through oslo.upgradecheck."""

from oslo_config import cfg
from oslo_upgradecheck import upgradecheck

from nova_fairshare.cmd import doctor, doctor_scheduler
from nova_fairshare.cmd.findings import Check
from nova_fairshare.nova_compat import host_filters

CHECKS: dict[str, Check] = {
    "Nova": doctor.check_nova,
    "Scheduler plugins": lambda: doctor_scheduler.check_plugins(host_filters.settings()),
    "Packing": lambda: doctor_scheduler.check_packing(host_filters.settings()),
    "Waiting": doctor.check_waiting,
    "Tables": doctor.check_tables,
    "Policy": doctor.check_policy,
}
# With one of these, a restarted service would not start, or would not take up the policy file.
FAILURES = {"nova_changed", "database_unavailable", "schema_behind", "bad_policy", "bad_key_file"}


class _Commands(upgradecheck.UpgradeCommands):
    def __init__(self) -> None:
        self._upgrade_checks = tuple(
            (name, (_Commands._result, {"check": check})) for name, check in CHECKS.items()
        )

    def _result(self, check: Check) -> upgradecheck.Result:
        if not (findings := list(doctor.run(check))):
            return upgradecheck.Result(upgradecheck.Code.SUCCESS)
        has_failed = any(each.code in FAILURES for each in findings)
        return upgradecheck.Result(
            upgradecheck.Code.FAILURE if has_failed else upgradecheck.Code.WARNING,
            " ".join(f"{each.problem} {each.fix}" for each in findings),
        )


def run(as_json: bool) -> int:
    """Nova has parsed the global options already, so the library gets a set of its own."""
    argv = ["upgrade", "check", *(["--json"] if as_json else [])]
    return upgradecheck.main(cfg.ConfigOpts(), "nova-fairshare", _Commands(), argv, [])
