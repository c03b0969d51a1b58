"""Who may read what. Override these in the file that `[fairshare] api_policy_file` names."""

from oslo_policy import policy

_IN_PROJECT = "role:reader and project_id:%(project_id)s"


def _rule(name: str, check: str, description: str, *paths: str) -> policy.RuleDefault:
    return policy.DocumentedRuleDefault(
        f"fairshare:{name}",
        check,
        description,
        [{"method": "GET", "path": path} for path in paths],
        scope_types=["project"],
    )


def list_rules() -> list[policy.RuleDefault]:
    own = f"role:admin or role:member or ({_IN_PROJECT})"
    return [
        _rule(
            "queue", own, "See the project's waiting servers.", "/v1/queue", "/v1/queue/{server}"
        ),
        _rule("shares", own, "See the policy's groups and the project's own.", "/v1/shares"),
        _rule("credits", own, "See the user's and the project's credits.", "/v1/credits"),
        _rule(
            "all_projects",
            "role:admin",
            "See all of those for every project.",
            "/v1/queue?all_projects=true",
            "/v1/shares",
            "/v1/credits?all_projects=true",
        ),
    ]
