"""The manual's way to free idle GPUs."""

from tests.testbed.processes import how_to


def test_an_idle_gpu_is_freed_as_the_manual_says(admin, tmp_path):
    how_to.follow("idle.md", "Free idle GPUs", tmp_path)
    assert not admin.list_all(detail=False)
