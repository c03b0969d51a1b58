"""`nova-fairshare check` on policies that load, but may not mean what their writers think."""

import json
import re
from pathlib import Path

import pytest

from nova_fairshare import engine, extra_specs, hints
from nova_fairshare.nova_compat import definitions
from tests.unit import released_policies

ROOT = Path(__file__).parents[2]
RELEASED = (ROOT / "tests/data/policies-0.4.0.jsonl").read_text().splitlines()
GROUPS = {"a": {"projects": ["a"]}, "b": {"projects": ["b"]}}
BUDGET = {"groups": {"a": {"budget": {"amount": 5}}}}
OF_STAR = {
    "limit": {"VCPU": 8},
    "user_limit": {"VCPU": 8},
    "may_book": {"resources": {"VCPU": 8}, "hours": 1, "ahead": "1d"},
}


def in_default(**keys):
    return {"version": 1, "groups": GROUPS, "pools": {"default": keys}}


def guaranteed(*parts):
    own = {name: {"guarantee": {"VCPU": it}} for name, it in zip(GROUPS, parts, strict=True)}
    return in_default(groups=own)


@pytest.fixture
def check(command, tmp_path):
    def run(policy, *arguments):
        (tmp_path / "policy.json").write_text(json.dumps({"version": 1} | policy))
        return command("check", tmp_path / "policy.json", *arguments)

    return run


@pytest.mark.parametrize(
    ("code", "slip", "meant"),
    [
        ("pool_without_aggregates", {"pools": {"p": {}}}, {"pools": {"p": {"aggregates": None}}}),
        (
            "credits_without_price",
            in_default() | {"credits": BUDGET},
            in_default(price=None) | {"credits": BUDGET},
        ),
        ("guarantees_too_large", guaranteed("60%", "41%"), guaranteed("60%", "40%")),
        *(
            (
                "star_setting_lost",
                in_default(groups={"*": {key: value}, "a": {"shares": 2}}),
                in_default(groups={"*": {key: value}, "a": {"shares": 2, key: None}}),
            )
            for key, value in OF_STAR.items()
        ),
    ],
)
def test_a_likely_slip_has_a_code_and_fails_only_when_strict(check, code, slip, meant):
    lenient, strict = check(slip), check(slip, "--strict", "--format", "json")
    assert (lenient.status, f"[{code}]" in lenient.err) == (0, True)
    assert (strict.status, [it["code"] for it in json.loads(strict.out)["warnings"]]) == (1, [code])
    done = check(meant, "--strict")
    assert (done.status, done.err) == (0, "")


def test_a_former_name_belongs_to_one_group_and_is_no_groups_name(check):
    for was, cause in (
        ("b", "still the name of a group"),
        (["c", "c"], "given twice"),
        ("*", "is not the name"),
    ):
        assert cause in check({"groups": GROUPS | {"a": {"was": was}}}).err


@pytest.mark.parametrize("key", ["default", "max"])
def test_a_capital_m_is_refused_but_a_stored_one_is_minutes_and_never_deletes(check, key):
    def term(text):
        return in_default(time_limit={key: text, "at_end": "delete"})

    done = check(term("6M"))
    assert (done.status, f"time_limit.{key}" in done.err, "ambiguous" in done.err) == (
        2,
        True,
        True,
    )
    for text, at_end, codes in (("6M", "shelve", ["ambiguous_time"]), ("6m", "delete", [])):
        stored = engine.Policy(engine.encode(term(text)))
        quote = stored.quote(project="a", pool="default")
        assert (quote["time_limit"], quote["at_end"]) == (360, at_end)
        assert [it["code"] for it in stored.plan(engine.EMPTY)["warning_details"]] == codes


def test_a_capital_m_is_refused_in_a_new_hint_and_read_in_a_stored_one():
    for name in hints.TIMES:
        with pytest.raises(hints.BadHint, match="ambiguous"):
            hints.parse({name: ["6M"]})
    stored = hints.parse_stored({hints.TIME_LIMIT: ["6M"]})
    assert (stored.time_limit, stored.has_capital_m) == (360, True)


def test_a_capital_m_is_refused_in_an_argument_and_in_a_key_that_was_never_stored(check, command):
    trace = ROOT / "tests/cases/traces/sacct.txt"
    done = command("simulate", "--trace", trace, "--hosts", "1x8:8GiB", "--max-wait", "6M")
    assert (done.status, "ambiguous" in done.err) == (2, True)
    assert "ambiguous" in check(in_default(time_limit={"min": "6M", "max": "1d"})).err


@pytest.mark.parametrize(("text", "seconds"), [("7-00:00:00", 7 * 86400), ("1:00:00", 3600)])
def test_slurms_times_are_taken(check, text, seconds):
    policy = in_default(time_limit={"max": text})
    assert check(policy, "--strict").status == 0
    quote = engine.Policy(engine.encode(policy)).quote(project="a", pool="default")
    assert quote["time_limit"] == seconds == engine.duration(text)
    assert hints.parse({hints.TIME_LIMIT: [text]}).time_limit == seconds
    assert extra_specs.terms({extra_specs.MAX_TIME_LIMIT: text}).max_time_limit == seconds


def test_glances_definitions_have_every_hint_and_extra_spec():
    specs = {it for it in vars(extra_specs).values() if str(it).startswith(hints.PREFIX)}
    assert {each.name for each in definitions.HINTS} >= set(hints.NAMES)
    assert {each.name for each in definitions.EXTRA_SPECS} >= specs


@pytest.mark.parametrize("text", ["90", "1.5h", "1h 30m", "2D", "7-00:00:00", "6M", "0", "soon"])
def test_a_form_takes_the_time_limits_that_the_scheduler_takes(text):
    (form,) = (each.schema for each in definitions.HINTS if each.name == hints.TIME_LIMIT)
    if re.search(form["pattern"], text):
        assert hints.parse({hints.TIME_LIMIT: [text]}).time_limit
    else:
        with pytest.raises(hints.BadHint):
            hints.parse({hints.TIME_LIMIT: [text]})


def test_the_recommended_policy_has_no_warning(command):
    done = command("check", "--strict", ROOT / "docs/examples/university-policy.json")
    assert (done.status, done.err) == (0, "")


def as_far_as(found, wanted):
    """Without the keys that later releases have added."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return {key: as_far_as(found.get(key), it) for key, it in wanted.items()}
    return found


@pytest.mark.parametrize("released", map(json.loads, RELEASED), ids=lambda it: it["page"])
def test_a_policy_of_an_earlier_manual_means_the_same(check, released):
    assert check(released["policy"]).status == 0
    found = released_policies.meaning(released["policy"])
    assert as_far_as(found, released["meaning"]) == released["meaning"]
