"""nova_fairshare._core: types, threads and leaks."""

import ctypes
import gc
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nova_fairshare import _core, engine
from tests.unit import clouds

POLICY, SNAPSHOT = map(engine.encode, clouds.generate(5, ["p", "q"]))
ONE_REQUEST = engine.encode(
    {"version": 1, "waiting": [{"id": "r", "project": "a", "resources": {"VCPU": 1}}]}
)
ONE_SERVER = b"""{"version": 1, "now": 1, "hosts": [{"name": "h", "capacity": {"VCPU": 1}}],
    "servers": [{"id": "s", "project": "a", "host": "h", "resources": {}, "ends_in": 9}]}"""
DRAIN = b'{"booking": {"hosts": ["h"], "from": 5, "for": 5}}'
HANDLE = _core.read_policy(POLICY)
ROW = (1000, 500, 1, 0)
NODES = list("abcde")

GOOD_CALLS = [
    (_core.read_policy, POLICY),
    (_core.pool_of, HANDLE, ("x", "q")),
    (_core.group_of, HANDLE, "a"),
    (_core.decay, HANDLE, "p", 1.0, 2.0, 3.0),
    (_core.duration, "7d"),
    (_core.has_time_limits, HANDLE),
    (_core.has_idleness, HANDLE),
    (_core.idleness, HANDLE, b'{"project": "a", "pool": "p"}'),
    (_core.default_max_wait, HANDLE),
    (_core.account, b'{"balance": 9, "now": 5}'),
    (_core.parent_of, HANDLE, "middle"),
    (_core.quote, HANDLE, b'{"user": "u"}'),
    (_core.next_refill, "never", 0),
    (_core.refills, "daily", 10**9, -(10**10), 86400, 10**6),
    (_core.due, 10**9, 1),
    (_core.preference_weights, NODES, {"b": 1}, "a", frozenset("c")),
    (_core.accrue, 10**9, 0, 60),
    (_core.simulate, HANDLE, SNAPSHOT, b"submit,lifetime,project,VCPU\n0,1,a,1", b"{}", abs),
    (_core.plan, HANDLE, SNAPSHOT),
    (_core.admit, HANDLE, ONE_REQUEST, b'{"pools": ["p"]}'),
    (_core.packing_weights, (1,), (ROW, ROW), 0, 0),
    (_core.extend, HANDLE, ONE_SERVER, b'{"id": "s"}'),
    (_core.book, HANDLE, ONE_SERVER, DRAIN),
    (_core.windows, DRAIN),
    (_core.fits, HANDLE, ONE_SERVER, b'{"sizes": []}'),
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
    (TypeError, _core.preference_weights, ["a", 1], {}, None, frozenset()),
    (OverflowError, _core.preference_weights, NODES, {"b": -1}, None, frozenset()),
    (ValueError, _core.extend, HANDLE, ONE_SERVER, b'{"id": "x"}'),
    (ValueError, _core.quote, HANDLE, b'{"usr": "u"}'),
    (ValueError, _core.simulate, HANDLE, SNAPSHOT, b"submit,project", b"{}", abs),
]


class Mallinfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t)]
    _fields_ += [("after", ctypes.c_size_t * 2)]


def fill_malloc_caches():
    """glibc keeps seven freed chunks of each small size, and counts them as in use."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    for size in range(24, 1040, 16):
        for chunk in [libc.malloc(size) for _ in range(14)]:
            libc.free(chunk)


def measure():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    gc.collect()
    fill_malloc_caches()
    references = sum(map(sys.getrefcount, (HANDLE, POLICY, SNAPSHOT, ONE_REQUEST, ROW, NODES)))
    return mallinfo().in_use, sys.getallocatedblocks(), references


def call_everything(times):
    for _ in range(times):
        for function, *arguments in GOOD_CALLS:
            function(*arguments)
        for error, function, *arguments in BAD_CALLS:
            with pytest.raises(error):
                function(*arguments)


def test_the_leak_test_calls_every_binding():
    bindings = {name for name, value in vars(_core).items() if inspect.isbuiltin(value)}
    assert bindings == {function.__name__ for function, *_ in GOOD_CALLS}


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


def test_hosts_are_ranked_by_plan_then_pool_then_avoidance():
    nodes = ["planned", "good", "avoided", "second", "second avoided", "third"]
    ranks = {"planned": 2, "second": 1, "second avoided": 1, "third": 2}
    avoid = frozenset({"planned", "avoided", "second avoided"})
    weights = _core.preference_weights(nodes, ranks, "planned", avoid)
    assert weights == pytest.approx([1, 0.5, 0.35, 0.25, 0.175, 0.5 / 3])


def test_missed_refills_pay_off_a_debt_and_do_not_pile_up():
    day = 86400
    paid = [(day, 100), (2 * day, 100), (3 * day, 50)]
    assert _core.refills("daily", 100, -150, day, 9 * day) == (paid, 10 * day)
    assert _core.refills("daily", 100, 0, day, day - 1) == ([], day)
    assert _core.refills("never", 100, 0, day, 9 * day) == ([(day, 100)], None)
