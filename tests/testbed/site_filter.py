"""A filter such as a site would write for itself. nova-fairshare knows nothing of it."""

from nova.scheduler import filters


class SiteFilter(filters.BaseHostFilter):
    """It goes by four hints.

    site_not_on  rules out the hosts that it names;
    site_alone   asks for a host with no other server;
    site_fickle  refuses whatever Placement offers, which nobody can foresee;
    site_broken  makes it raise.
    """

    def host_passes(self, host_state, spec_obj):
        hints = spec_obj.scheduler_hints or {}
        if "site_broken" in hints:
            raise ValueError("a bad hint")
        return not (
            host_state.host in hints.get("site_not_on", ())
            or ("site_alone" in hints and host_state.instances)
            or ("site_fickle" in hints and host_state.allocation_candidates[0]["mappings"])
        )
