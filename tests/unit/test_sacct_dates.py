"""When the jobs of a Slurm cluster arrive, through `nova-fairshare simulate`."""

import json
from pathlib import Path

import pytest

TRACES = Path(__file__).parents[1] / "cases" / "traces"


@pytest.fixture
def simulate(command):
    def run(trace, *arguments):
        done = command(
            "simulate", "--trace", trace, "--hosts=1x8:8GiB", "--format=json", *arguments
        )
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


def without_eligible(name, folder):
    lines = (TRACES / name).read_text().splitlines()
    (folder / name).write_text("\n".join(line.rpartition("|")[0] for line in lines))
    return folder / name


def test_dates_are_in_the_zone_of_the_bookings_unless_one_is_given(simulate, command):
    """The course's job comes at a quarter past nine, when its room is kept from the other job."""
    asked = (TRACES / "sacct-local-time.txt", "--policy", TRACES / "sacct-local-time.json")
    assumed = simulate(*asked)
    given, in_utc = (simulate(*asked, "--time-zone", it) for it in ("America/Chicago", "UTC"))
    assert assumed["groups"]["class"]["wait"]["longest"] == 0
    assert in_utc["groups"]["class"]["wait"]["longest"] > 3600
    (note,) = assumed.pop("warnings")
    assert "America/Chicago" in note
    assert (given.pop("warnings"), given) == ([], assumed)
    done = command("simulate", "--trace", *asked, "--hosts=1x8:8GiB", "--time-zone", "Chicago")
    assert (done.status, "'Chicago' is not a known zone" in done.err) == (2, True)


def test_a_job_arrives_when_it_was_eligible(simulate, tmp_path):
    assert simulate(TRACES / "sacct-eligible.txt")["wait"]["longest"] == 0
    assert simulate(without_eligible("sacct-eligible.txt", tmp_path))["wait"]["longest"] == 5 * 3600


def test_a_job_from_long_before_the_period_does_not_dilute_the_use(simulate, tmp_path):
    name = "sacct-old-submit.txt"
    for trace in (TRACES / name, without_eligible(name, tmp_path)):
        assert simulate(trace)["utilisation"]["VCPU"] == pytest.approx(1)
