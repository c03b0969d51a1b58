"""nova_fairshare._core: types, threads and leaks."""

import ctypes
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nova_fairshare import _core, engine
from tests.unit import clouds

POLICY, SNAPSHOT = map(engine.encode, clouds.generate(5, ["p", "q"]))
ONE_REQUEST = engine.encode(
    {"version": 1, "waiting": [{"id": "r", "project": "a", "resources": {"VCPU": 1}}]}
)
HANDLE = _core.read_policy(POLICY)
ROW = (1000, 500, 1, 0)

GOOD_CALLS = [
    (_core.read_policy, POLICY),
    (_core.pool_of, HANDLE, ("x", "q")),
    (_core.group_of, HANDLE, "a"),
    (_core.decay, HANDLE, "p", 1.0, 2.0, 3.0),
    (_core.duration, "7d"),
    (_core.parent_of, HANDLE, "middle"),
    (_core.quote, HANDLE, b'{"user": "u"}'),
    (_core.next_refill, "never", 0),
    (_core.refill, 10**9, -1),
    (_core.accrue, 10**9, 0, 60),
    (_core.simulate, HANDLE, SNAPSHOT, b"submit,lifetime,project,VCPU\n0,1,a,1", b"{}", abs),
    (_core.plan, HANDLE, SNAPSHOT),
    (_core.admit, HANDLE, ONE_REQUEST, b'{"pools": ["p"]}'),
    (_core.packing_weights, (1,), (ROW, ROW), 0, 0),
]
BAD_CALLS = [
    (ValueError, _core.read_policy, POLICY[:-1] + b', "x": 1}'),
    (TypeError, _core.read_policy, "text"),
    (ValueError, _core.pool_of, object(), ()),
    (TypeError, _core.pool_of, HANDLE, ("x", 1)),
    (ValueError, _core.duration, "soon"),
    (ValueError, _core.plan, HANDLE, SNAPSHOT.replace(b'"waited"', b'"wated"')),
    (ValueError, _core.admit, HANDLE, SNAPSHOT, b'{"pools": ["x"]}'),
    (TypeError, _core.packing_weights, (1,), (ROW, (1,)), 0, 0),
    (OverflowError, _core.packing_weights, (2**2000,), (ROW,), 0, 0),
    (ValueError, _core.packing_weights, (1,), ((2**62, 0, 0, 0),) * 2, 0, 0),
    (ValueError, _core.quote, HANDLE, b'{"usr": "u"}'),
    (ValueError, _core.simulate, HANDLE, SNAPSHOT, b"submit,project", b"{}", abs),
]


class Mallinfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t)]
    _fields_ += [("after", ctypes.c_size_t * 2)]


def measure():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    gc.collect()
    references = sum(map(sys.getrefcount, (HANDLE, POLICY, SNAPSHOT, ONE_REQUEST, ROW)))
    return mallinfo().in_use, sys.getallocatedblocks(), references


def call_everything(times):
    for _ in range(times):
        for function, *arguments in GOOD_CALLS:
            function(*arguments)
        for error, function, *arguments in BAD_CALLS:
            with pytest.raises(error):
                function(*arguments)


def test_nothing_leaks_in_c_or_in_python():
    """A leak of one allocation per call would be at least twice either bound."""
    calls = 1000
    call_everything(200)
    before = measure()
    call_everything(calls)
    c_bytes, python_blocks, references = (b - a for a, b in zip(before, measure(), strict=True))
    assert c_bytes < 16 * calls
    assert python_blocks < calls / 2
    assert references == 0


def test_threads_share_a_policy():
    with ThreadPoolExecutor(4) as threads:
        plans = set(threads.map(lambda _: _core.plan(HANDLE, SNAPSHOT), range(200)))
    assert plans == {_core.plan(HANDLE, SNAPSHOT)}
