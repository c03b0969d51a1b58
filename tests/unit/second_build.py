"""A pytest plugin that puts each question to a second build of libcore too, such as one with the
sanitizers or without caches, and requires the same answer to the byte."""

import functools
import importlib.util
from typing import NamedTuple

import pytest

from nova_fairshare import _core, engine


class Handles(NamedTuple):
    first: object
    second: object


def _outcome(function, arguments):
    try:
        return function(*arguments), None
    except ValueError as error:
        return None, str(error)


class BothBuilds:
    def __init__(self, path):
        spec = importlib.util.spec_from_file_location(_core.__name__, path)
        self.second = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.second)

    def __getattr__(self, name):
        return functools.partial(self._ask, name)

    def read_policy(self, *arguments):
        _outcome(self.second.read_policy, arguments)
        return Handles(_core.read_policy(*arguments), self.second.read_policy(*arguments))

    def _ask(self, name, *arguments):
        pairs = (each if isinstance(each, Handles) else (each, each) for each in arguments)
        first, second = zip(*pairs, strict=True)
        answer, error = _outcome(getattr(_core, name), first)
        assert _outcome(getattr(self.second, name), second) == (answer, error), name
        if error:
            raise ValueError(error)
        return answer


def pytest_addoption(parser):
    parser.addoption("--second-build", required=True, help="the path of its extension module")


@pytest.fixture(autouse=True)
def _both_builds(request, monkeypatch):
    monkeypatch.setattr(engine, "_core", BothBuilds(request.config.getoption("--second-build")))
