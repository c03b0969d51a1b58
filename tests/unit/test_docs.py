"""What the documentation shows is true of the product."""

import json
import re
import shlex
from importlib import metadata
from pathlib import Path

import pytest

from nova_fairshare import conf, engine
from nova_fairshare.cmd import main
from tests.testbed.manual import recommended_with

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
TESTED_ELSEWHERE = {"notifications.md", "grafana-dashboard.json"}  # JSON of other kinds


def test_the_example_files_give_each_kind_of_answer(plan):
    done = plan(*((DOCS / "examples" / f"{n}.json").read_bytes() for n in ("policy", "snapshot")))
    result = json.loads(done.out)
    answers = [[each["id"] for each in result[key]] for key in ("start", "wait", "refuse")]
    assert (answers, done.err) == ([["r1", "r3"], ["r2"], ["r4"]], "")
    assert result["wait"][0]["detail"] in (DOCS / "waiting.md").read_text()


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def documents():
    """Each JSON block and example file, and each document with a version within a line of text."""
    for page in (each for each in PAGES if each.name not in TESTED_ELSEWHERE):
        inline = re.findall(r'(?<!`)`(\{[^`]*"version"[^`]*)`', page.read_text())
        for number, text in enumerate(blocks(page, "json") + inline, 1):
            yield pytest.param(text, id=f"{page.name}-{number}")
    for path in sorted(DOCS.rglob("*.json")):
        if path.name not in TESTED_ELSEWHERE:
            yield pytest.param(path.read_text(), id=path.name)


@pytest.mark.parametrize("text", list(documents()))
def test_every_policy_and_snapshot_is_valid(text):
    if "version" not in json.loads(text):
        text = json.dumps(recommended_with(json.loads(text)))
    if "hosts" in json.loads(text):
        engine.Policy(engine.EMPTY).plan(text.encode())
    else:
        assert "default" in engine.Policy(text.encode()).pools


def test_the_how_tos_build_on_the_recommended_policy_without_a_warning(command, tmp_path):
    whole, *additions = map(json.loads, blocks(DOCS / "how-to.md", "json"))
    assert whole == recommended_with({})
    for keys in additions:
        (tmp_path / "policy.json").write_text(json.dumps(recommended_with(keys)))
        assert command("check", "--strict", tmp_path / "policy.json").status == 0, keys


def test_no_policy_hides_in_another_kind_of_block():
    for page in PAGES:
        for language, text in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
            assert language == "json" or not re.search(r'"(pools|groups|credits)":', text), page


def test_the_commands_that_need_no_cloud_run_as_written(command, monkeypatch, tmp_path):
    for name in ("docs", "tests"):
        (tmp_path / name).symlink_to(DOCS.parent / name)
    monkeypatch.chdir(tmp_path)
    shown = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = re.findall(
        r"^nova-fairshare ((?:check|plan|simulate) .*docs/examples.*)",
        shown.replace("\\\n", ""),
        re.MULTILINE,
    )
    assert len(lines) >= 3
    for arguments in [
        *map(shlex.split, lines),
        *(["check", each] for each in DOCS.glob("examples/*policy*")),
    ]:
        assert command(*arguments).status == 0, arguments


def test_the_readmes_simulation_shows_what_it_says(command):
    asked = ("--trace", DOCS / "examples/week.csv", "--hosts", "3x64:256GiB", "--format", "json")
    fair = json.loads(command("simulate", *asked, "--baseline=nova-spread", "--baseline=fcfs").out)
    nova, fcfs = fair["others"]["nova-spread"], fair["others"]["fcfs"]
    assert (fair["failed"], nova["failed"] > nova["started"]) == (0, True)
    waits = [
        {name: it["wait"]["mean"] / 3600 for name, it in run["groups"].items()}
        for run in (fair, fcfs)
    ]
    assert waits[0]["biology"] < 1 < 5 < waits[1]["biology"]
    assert waits[0]["physics"] > waits[1]["physics"]


def test_every_link_leads_somewhere():
    for page in [DOCS.parent / "CHANGELOG.md", *PAGES]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, (page.name, path, anchor)


def test_the_manual_lists_exactly_the_options():
    listed = re.findall(r"^\| `(\w+)` \|", (DOCS / "options.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(option.name for option in conf.OPTIONS)


def section(page, title):
    text = (DOCS / page).read_text()
    return re.search(f"^## {title}\n(.*?)(?=^## |\\Z)", text, re.DOTALL | re.MULTILINE)[1]


def first_policy(text):
    return json.loads(re.search("```json\n(.*?)```", text, re.DOTALL)[1])


def asking(project, resources, count):
    one = {"project": project, "user": "alice", "resources": resources}
    return [{"id": f"{project}-{number}", **one} for number in range(count)]


A100 = "CUSTOM_PCI_10DE_20B5"


@pytest.mark.parametrize(
    ("page", "title", "project", "resources"),
    [
        ("fair-share.md", "Limit a group or its users", "physics", {"VCPU": 8}),
        ("guarantees.md", "Keep room for a group", "biology", {"VCPU": 8}),
        ("guarantees.md", "Under a parent's limit", "biology", {"VCPU": 8}),
        ("guarantees.md", "GPUs and other devices", "biology", {"VCPU": 16}),
        ("credits.md", "Set prices, caps and budgets", "physics", {"VCPU": 4}),
        ("hardware.md", "GPUs and other PCI devices", "physics", {A100: 1}),
    ],
)
def test_a_policy_gives_the_reason_that_is_shown_with_it(plan, page, title, project, resources):
    text = section(page, title)
    hosts = [
        {"name": "gpus", "capacity": {"VCPU": 24, "PGPU": 4, A100: 4}, "aggregates": ["cluster"]},
        {"name": "cores", "capacity": {"VCPU": 72}, "aggregates": ["cluster"]},
    ]
    snapshot = {"version": 1, "hosts": hosts, "waiting": asking(project, resources, 5)}
    (first, *_) = json.loads(plan(first_policy(text), snapshot).out)["wait"]
    assert f"fairshare:waiting={first['reason'] + ': ' + first['detail']!r}" in text


def test_the_fair_shares_are_as_shown(plan):
    text = section("fair-share.md", "Give some groups more than others")
    projects = ("physics", "biology", "chemistry")
    waiting = [each for project in projects for each in asking(project, {"VCPU": 8}, 12)]
    hosts = [{"name": "h", "capacity": {"VCPU": 96}}]
    result = plan(first_policy(text), {"version": 1, "hosts": hosts, "waiting": waiting})
    groups = json.loads(result.out)["pools"]["default"]["groups"]
    assert set(re.findall(r"^\| \w+ \| \d.*", text, re.MULTILINE)) == {
        f"| {name} | {each['shares']:g} | {each['fair_share']:.1%} |"
        for name, each in groups.items()
    }


def command_lines(program):
    for page in PAGES:
        for block in blocks(page, "sh"):
            for line in re.findall(f"^ *{program} (.*)", block.replace("\\\n", ""), re.MULTILINE):
                without_shell = re.sub(r'"\$\(date .*?\)"', "2027-03-09", line.split(" >")[0])
                yield shlex.split(without_shell, comments=True)


def test_every_line_of_the_operators_command_is_understood():
    lines = list(command_lines("nova-fairshare"))
    assert len(lines) > 40
    for arguments in lines:
        main._parser().parse_args(arguments)


def test_every_line_of_the_client_is_understood():
    lines = list(command_lines(r"openstack (?:--os-cloud \w+ )?fairshare"))
    assert len(lines) > 10
    for topic, action, *arguments in lines:
        name = f"fairshare_{topic}_{action}"
        (entry,) = metadata.entry_points(group="openstack.fairshare.v1", name=name)
        entry.load()(None, None).get_parser(name).parse_args(arguments)
