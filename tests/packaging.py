"""Checks what `make dist` and `make install` give, away from the checkout."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

MAIN_JOB = """
import pathlib, nova_fairshare
from tests.cloud.client import Nova
from tests.cloud.launch import launch

assert "site-packages" in nova_fairshare.__file__
with launch(pathlib.Path.cwd(), {"h": {"VCPU": 4, "MEMORY_MB": 8192}}) as cloud:
    nova = Nova(cloud.url)
    nova.add_flavor("all", 4, 512)
    first, second = nova.boot("all"), nova.create("all")
    print("waits:", nova.wait_for_reason(second, "capacity"))
    nova.delete(first)
    print("then:", nova.wait_for(second, "ACTIVE")["status"])
"""

C_PROGRAM = r"""
#include <fairshare.h>
#include <stdio.h>

int main(void)
{
    fs_error error;
    fs_text empty = {"{\"version\": 1}", 14};
    return puts(fs_plan(fs_policy_create(empty, &error), empty, &error)) < 0;
}
"""


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def check_wheel(python, folder):
    (wheel,) = ROOT.glob("dist/*-abi3-manylinux*.whl")
    assert any("libjansson" in name for name in zipfile.ZipFile(wheel).namelist())
    programs = folder / "venv" / "bin"
    pins = [
        line
        for line in (ROOT / "requirements-dev.txt").read_text().split()
        if line.startswith(("nova=", "openstack-placement="))
    ]
    run(python, "-m", "venv", programs.parent)
    run(
        programs / "pip",
        "install",
        "--quiet",
        "--no-compile",
        *pins,
        "oslotest",
        "wsgi_intercept",
        wheel,
    )
    shutil.copytree(ROOT / "tests" / "cloud", folder / "tests" / "cloud")
    (folder / "tests" / "__init__.py").touch()
    print(run(programs / "python", "-c", MAIN_JOB, cwd=folder), end="")
    for tool, expected in (
        ("oslo-config-generator", "#preempt_notice"),
        ("oslopolicy-sample-generator", "fairshare:queue"),
    ):
        assert expected in run(programs / tool, "--namespace", "nova_fairshare", cwd=folder)


def check_library(folder):
    run("make", "-C", ROOT, "install", f"PREFIX={folder}")
    (folder / "main.c").write_text(C_PROGRAM)
    flags = run("pkg-config", "--cflags", "--libs", folder / "lib/pkgconfig/fairshare.pc").split()
    run("cc", "-o", folder / "main", folder / "main.c", f"-Wl,-rpath,{folder}/lib", *flags)
    assert '"start":[]' in run(folder / "main")
    header = (folder / "include/fairshare.h").read_text()
    exported = run("nm", "-D", "--defined-only", "-j", folder / "lib/libfairshare.so").split()
    assert all(f"{name}(" in header for name in exported)
    print(f"libfairshare links, and exports {len(exported)} functions")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check_wheel(sys.argv[1], Path(scratch))
        check_library(Path(scratch))
