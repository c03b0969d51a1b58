"""What the documentation shows is true of the product."""

import json
import re
import shlex
from pathlib import Path

import pytest

from nova_fairshare import conf, engine

DOCS = Path(__file__).parents[2] / "docs"


def test_the_example_files_give_each_kind_of_answer(plan):
    done = plan(*((DOCS / "examples" / f"{n}.json").read_bytes() for n in ("policy", "snapshot")))
    result = json.loads(done.out)
    answers = [[each["id"] for each in result[key]] for key in ("start", "wait", "refuse")]
    assert (answers, done.err) == ([["r1", "r3"], ["r2"], ["r4"]], "")
    assert result["wait"][0]["detail"] in (DOCS / "waiting.md").read_text()


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["fair-share", "guarantees", "credits", "reservations", "preemption"]
)
def test_the_policy_on_each_page_is_valid(page):
    (text,) = blocks(DOCS / f"{page}.md", "json")
    assert "default" in engine.Policy(text.encode()).pools


def test_the_commands_that_need_no_cloud_run_as_written(command, monkeypatch, tmp_path):
    for name in ("docs", "tests"):
        (tmp_path / name).symlink_to(DOCS.parent / name)
    monkeypatch.chdir(tmp_path)
    shown = "".join(
        block
        for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]
        for block in blocks(page, "sh")
    )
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


def test_every_link_leads_somewhere():
    for page in [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *DOCS.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, (page.name, path, anchor)


def test_the_manual_lists_exactly_the_options():
    listed = re.findall(r"^\| `(\w+)` \|", (DOCS / "options.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(option.name for option in conf.OPTIONS)
