"""What the documentation shows is true of the product."""

import json
import re
from pathlib import Path

from nova_fairshare import conf, engine

DOCS = Path(__file__).parents[2] / "docs"


def test_the_example_files_give_each_kind_of_answer(plan):
    done = plan(*((DOCS / "examples" / f"{n}.json").read_bytes() for n in ("policy", "snapshot")))
    result = json.loads(done.out)
    answers = [[each["id"] for each in result[key]] for key in ("start", "wait", "refuse")]
    assert (answers, done.err) == ([["r1", "r3"], ["r2"], ["r4"]], "")
    assert result["wait"][0]["detail"] in (DOCS / "waiting.md").read_text()


def test_the_policy_in_the_manual_is_valid():
    (text,) = re.findall(r"```json\n(.*?)```", (DOCS / "policy.md").read_text(), re.DOTALL)
    assert engine.Policy(text.encode()).group_of("8f2c") == "physics"


def test_the_manual_lists_exactly_the_options():
    listed = re.findall(r"^\| `(\w+)` \|", (DOCS / "install.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(option.name for option in conf.OPTIONS)
