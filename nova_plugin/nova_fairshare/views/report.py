"""What each group was due and what it got, for `nova-fairshare report` and the API."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from nova_fairshare.db import clock, entries, records, share_sums, usage_cursor
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.share_sums import HOUR, Whose
from nova_fairshare.db.usage_sums import Question
from nova_fairshare.engine import MILLION, Document
from nova_fairshare.ledger import idle_room, share_record
from nova_fairshare.policy import renames
from nova_fairshare.views import report_sums, report_words, rows, usage
from nova_fairshare.views.columns import timestamp
from nova_fairshare.views.report_sums import WEEK, Period, Record
from nova_fairshare.views.usage_columns import BadQuestion

COMPARED = 31 * DAY  # at most, of the time before the report
MISSED = 300  # seconds, that a covered hour or day may lack
MOST_NAMED = 2

_CREDITS = {"charge": "charged", "refund": "charged", "grant": "granted", "expiry": "expired"}


def _period(since: int, until: int, first_day: int, hours_from: int) -> Period:
    """In whole hours. It begins no earlier than the record, and its steps suit its length."""
    now = int(clock.now())
    since = max(since - since % HOUR, first_day)
    end = max(-(-min(until, now) // HOUR) * HOUR, since)
    if end - since <= 3 * DAY and since >= hours_from:
        return Period(since, end, HOUR)
    end = -(-end // DAY) * DAY if until >= now else end  # today's row has all its hours
    return Period(since, end, DAY if end - since <= 100 * DAY else WEEK)


def _gaps(
    period: Period, record: Record, since: int, until: int, recorded_until: int
) -> list[Document]:
    """The hours or days of which the record lacks some or all."""
    missing = [(since, min(period.since, until))] if since < period.since else []
    for span, first, last in period.parts:
        for start in range(first, last, span):
            end = min(start + span, until)
            is_recent = until - recorded_until <= share_record.MAX_GAP  # and yet to be sampled
            expected = (min(end, recorded_until) if is_recent else end) - start
            if record.covered.get(start, 0) < expected - MISSED:
                missing.append((start, end))
    joined: list[list[int]] = []
    for start, end in missing:
        if joined and joined[-1][1] >= start:
            joined[-1][1] = end
        else:
            joined.append([start, end])
    return [{"from": timestamp(start), "until": timestamp(end)} for start, end in joined]


def _capacity(record: Record, pool: str) -> dict[str, float]:
    own = record.of(pool)
    return own.with_prefix("capacity:", own.total["measured"]) if own.total["measured"] else {}


def _rounded(figures: Mapping[str, float], digits: int) -> dict[str, float]:
    return {name: round(value, digits) for name, value in figures.items()}


class _Report:
    def __init__(
        self, connection: sa.Connection, since: int, until: int, group: str | None
    ) -> None:
        self._policy, self._group = rows.policy(connection), group
        self._declared: Document = self._policy.document.get("groups", {})
        self._renamed, now = renames.of(self._policy), int(clock.now())
        cursor = usage_cursor.read(connection)
        first_day = share_sums.first_day(connection) or now - now % DAY
        self._period = period = _period(since, until, first_day, cursor.folded_until)
        self._since, self._end = since - since % HOUR, -(-min(until, now + 1) // HOUR) * HOUR
        self._until = min(self._end, now)
        self._names = renames.with_former(self._policy, [group]) if group else None
        pools, names = ("", *self._policy.pools), ("", *(self._names or ()))
        only = [Whose(pool, name) for pool in pools for name in names] if group else None
        self._record = report_sums.read(connection, period, self._renamed, only)
        compared = min(period.until - period.since, COMPARED)
        earlier = Period(period.since - compared, period.since, WEEK)
        self._before = report_sums.read(connection, earlier, self._renamed, only)
        self._compared = compared
        self._used = self._read_usage(connection)
        last = min(self._until, cursor.recorded_until)
        self._usage_seconds = last - max(self._since, cursor.recorded_from)
        self._credits = self._read_credits(connection)
        self._sampled_until = records.note(connection, share_record.RECORDED_UNTIL, 0)

    def _path(self, group: str) -> list[str]:
        """From the top, in today's tree."""
        parent = self._declared.get(group, {}).get("parent")
        return [*self._path(parent), group] if parent else [group]

    def _read_usage(self, connection: sa.Connection) -> dict[tuple[str, str], Counter[str]]:
        among = {"group": usage.group_and_below(self._policy, self._group)} if self._group else {}
        question = Question(self._since, self._end, ("pool", "group"), "all", among)
        found: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for row in usage.totals(connection, question):
            for group in [self._group] if self._group else ["", *self._path(row["group"])]:
                found[row["pool"], group].update(row["resource_seconds"])
        return found

    def _read_credits(self, connection: sa.Connection) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for name, how, amount in entries.sums_by_group(
            connection, self._since, self._end, self._names
        ):
            if key := _CREDITS.get(how):
                sign = 1 if how == "grant" else -1
                found[self._renamed.get(name, name)][key] += sign * int(amount)
        return found

    def _over_time(self, pool: str, values: Mapping[int, float]) -> list[float | None]:
        seconds = self._record.seconds.get(pool, {})
        return [
            round(values.get(step, 0) / seconds[step], 4) if seconds.get(step) else None
            for step in range(len(self._period.steps))
        ]

    def _figures(self, pool: str, group: str) -> Document:
        """Those that a pool has too."""
        own, used = self._record.of(pool, group), self._used.get((pool, group), Counter())
        capacity = _capacity(self._record, pool) if self._usage_seconds > 0 else {}
        parts = [(used[it] / capacity[it] / self._usage_seconds, it) for it in capacity if used[it]]
        part, resource = max(parts, default=(0 if capacity else None, None))
        return {
            "pool": pool,
            "part_of_capacity": part and round(part, 6),
            "part_of": resource,
            "resource_seconds": dict(+used),
            "waited": _rounded(own.with_prefix("waited:"), 0),
            "gave_up": round(own.total["gave_up"]),
        }

    def _pool(self, pool: str) -> Document:
        own = self._record.of(pool)
        measured = own.total["measured"]
        return self._figures(pool, "") | {
            "capacity": _rounded(_capacity(self._record, pool), 2),
            "use": round(own.total["use"] / measured, 6) if measured else None,
            "idle": _rounded(own.with_prefix("idle:", measured), 6) if measured else {},
            "recorded_seconds": round(own.total["recorded"]),
            "measured_seconds": round(measured),
        }

    def _ahead(self, pool: str) -> list[str]:
        """The leaf groups that got more than they were due, most first."""
        parents = {it.get("parent") for it in self._declared.values()}
        gains = sorted(
            (it.total["fair_share"] - it.total["use"], group)
            for (its_pool, group), it in self._record.sums.items()
            if its_pool == pool and group and group not in parents
        )
        least = report_words.LEAST * self._record.of(pool).total["recorded"]
        return [group for lack, group in gains if -lack > least]

    def _case(self, pool: str, group: str, ahead: list[str]) -> report_words.Case:
        record, whole = self._record, self._record.of(pool).total
        is_comparable = self._before.of(pool).total["recorded"] >= self._compared / 2
        then, now = _capacity(self._before, pool), _capacity(record, pool)
        kept = [now.get(name, 0) / amount for name, amount in then.items()]
        outside = record.of("", group)
        waited_outside = report_words.held_up(outside.with_prefix("waited:"))
        is_long = sum(waited_outside.values()) >= report_words.SHORT_WAITS * whole["recorded"]
        return report_words.Case(
            due=record.mean(pool, group, "fair_share") or 0,
            got=record.mean(pool, group, "use") or 0,
            waited=record.of(pool, group).with_prefix("waited:"),
            gave_up=round(record.of(pool, group).total["gave_up"]),
            seconds=whole["recorded"],
            excess=whole["excess"],
            wasted=whole[f"idle:{idle_room.TOO_SMALL}"] + whole["idle:reserved"],
            ahead=[it for it in ahead[:20] if group not in self._path(it)][:MOST_NAMED],
            got_before=self._before.mean(pool, group, "use") if is_comparable else None,
            capacity_kept=min(kept) if kept and now and is_comparable else 1,
            waited_elsewhere=is_long or bool(outside.total["gave_up"]),
        )

    def _group_in(self, pool: str, group: str, ahead: list[str]) -> Document:
        row, own = self._figures(pool, group), self._record.of(pool, group)
        if self._record.of(pool).total["recorded"]:
            cause, detail = report_words.explain(self._case(pool, group, ahead))
        elif pool:
            cause, detail = "not_recorded", "Its shares in that time are not in the record."
        else:
            cause, detail = report_words.explain_waits(row["waited"], row["gave_up"])
        due, got = (self._record.mean(pool, group, it) for it in ("fair_share", "use"))
        path = [group] if self._group else self._path(group)
        return row | {
            "group": group,
            "path": path,
            "due": due and round(due, 6),
            "got": got and round(got, 6),
            "cause": cause,
            "detail": detail,
            "due_over_time": self._over_time(pool, own.fair_share),
            "got_over_time": self._over_time(pool, own.use),
        }

    def _groups(self) -> Iterator[Document]:
        """One that has only run before is there too, since it has got less."""
        earlier = (key for key, it in self._before.sums.items() if it.total["use"])
        keys = {*self._record.sums, *self._used}
        keys |= {key for key in earlier if (key[0], "") in self._record.sums}
        ahead = {pool: [] if self._group else self._ahead(pool) for pool in {it for it, _ in keys}}
        for pool, group in sorted(keys, key=lambda key: (not key[0], key[0], self._path(key[1]))):
            if group:
                yield self._group_in(pool, group, ahead[pool])

    def to_json(self) -> Document:
        pools = sorted({pool for pool, _ in (*self._record.sums, *self._used) if pool})
        return {
            "since": timestamp(self._since),
            "until": timestamp(self._until),
            "not_covered": _gaps(
                self._period, self._record, self._since, self._until, self._sampled_until
            ),
            "steps": list(map(timestamp, self._period.steps)),
            "step_seconds": self._period.step,
            "pools": [] if self._group else list(map(self._pool, pools)),
            "groups": list(self._groups()),
            "credits": [
                {"group": group}
                | {key: own[key] / MILLION for key in dict.fromkeys(_CREDITS.values())}
                for group, own in sorted(self._credits.items())
            ],
        }


def read(connection: sa.Connection, since: int, until: int, group: str | None = None) -> Document:
    """With a group, it has only that one, and names no other. Raises BadQuestion."""
    if until <= since:
        raise BadQuestion(f"until must be later than since, which is {timestamp(since)}")
    if since >= clock.now():
        raise BadQuestion("since must be in the past")
    return _Report(connection, max(since, 0), until, group).to_json()
