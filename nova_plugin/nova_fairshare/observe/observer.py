"""Follows Nova and Placement, which are the truth that the ledger follows.

What a failed pass has learned is kept, so the next one goes on from there.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nova_fairshare.db import clock
from nova_fairshare.model import Action, Allocation, Hold, Host, Kinds, Request, Stage
from nova_fairshare.nova_compat import build_requests, cells
from nova_fairshare.nova_compat.census import Cells
from nova_fairshare.observe import allocations
from nova_fairshare.observe.cancelled import Cancelled
from nova_fairshare.observe.eligibility import Eligibility
from nova_fairshare.observe.ends import Ends
from nova_fairshare.observe.exposure import Exposure
from nova_fairshare.observe.groups import Groups
from nova_fairshare.observe.mobility import Mobility
from nova_fairshare.observe.placed import Placed
from nova_fairshare.observe.providers import Providers, Trees
from nova_fairshare.observe.renames import Renames
from nova_fairshare.observe.unsettled import Unsettled
from nova_fairshare.waiting.parked import Parked

# For a multi-create whose first server was deleted and whose conductor never came back.
ORPHANED_SIBLING_SECONDS = 1800
# The same for the deleted server itself, for which the scheduler may still allocate.
ORPHANED_SECONDS = 120
HOSTS_PER_SWEEP = 20


@dataclass(frozen=True)
class Records:
    """The ledger, as it was before Nova was read."""

    holds: list[Hold]
    groups: list[str]
    preemptions: list[Action]
    deleted_since: float
    ends: Ends
    exposure: Exposure = field(default_factory=Exposure)
    mobility: Mobility = field(default_factory=Mobility)


@dataclass(frozen=True)
class Observation:
    """It shares the observer's copies, which the next pass changes."""

    census: cells.Census
    changed_servers: set[str]  # in the census, or gone from it; its reader empties it
    trees: Trees
    placed: Placed
    ended_holds: list[Hold]
    gone: set[str]  # servers of parked creates that have no BuildRequest any more
    built: set[str]  # requests that have nothing left to wait for
    fell_back: set[str]  # started unshelves whose server is shelved again
    eligibility: Eligibility
    groups: Groups
    ends: Ends
    aggregates: dict[str, str]  # UUID: its name in the policy
    is_checked: bool  # all hosts and providers have just been listed
    recent_servers: Callable[[], set[str]]  # those that are busy, lately changed or just swept

    @property
    def hosts(self) -> Mapping[str, Host]:
        return self.placed.hosts

    @property
    def kinds(self) -> Kinds:
        return self.eligibility.kinds


class Observer:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._providers = Providers()  # it takes long to read, so it outlasts a change of leader

    def stand_by(self) -> None:
        """Read a few providers, so that taking over a large cloud need not wait for all."""
        self._providers.catch_up(sweep=True)
        self._providers.forget_changes()

    def take_over(
        self, parked: Parked, hosts: list[Host], allocated: list[Allocation], kinds: Kinds
    ) -> None:
        """Forget everything, and go on from what the last leader has recorded."""
        self.cells = Cells()
        self.eligibility = Eligibility(parked, kinds, self._wake)
        self._parked, self._placed = parked, Placed(hosts, allocated)
        self._cancelled, self._groups = Cancelled(parked), Groups(parked)
        self._unsettled = Unsettled()
        self._changed_servers: set[str] = set()
        self._moves: dict[str, set[str]] = {}  # server: its migrations
        self._followed: set[str] = set()  # the holds that have been looked up
        self._preemptions: list[Action] = []
        self._unswept: list[str] = []
        self._is_new = self._has_new_nodes = True

    @property
    def due_at(self) -> float:
        """When to look again, even if nothing has woken the service."""
        return 0 if self._providers.backlog else self._unsettled.due_at

    def observe(
        self, records: Records, renames: Renames, sweep: bool, check: bool = False
    ) -> Observation:
        """The reads follow the path of a server: API database, cell, Placement. So if one shows
        that a create is over, the later ones show whatever it allocated."""
        if check:
            self.cells.doubt_hosts()
            self.eligibility.doubt_traits()
        census, others = self.cells.census, self._parked.others()
        gone = self._cancelled.find(sweep)
        live = [hold for hold in records.holds if not self._is_unsent(hold, gone)]
        due = self._unsettled.due()
        requested = build_requests.requested({hold.server for hold in live} | due)
        unscheduled = build_requests.without_cell(
            {hold.server for hold in live if hold.sibling or hold.server not in requested}
        )
        victims = {each.server for each in records.preemptions if each.is_pending}
        expected = {hold.server for hold in live} | victims | (due - census.servers.keys())
        for request in others:
            is_unknown = request.need.unshelve and request.servers[0] not in census.servers
            expected.update(request.servers if is_unknown or request.stage is Stage.STARTED else ())
        self._read_cells(records, renames, expected - requested, sweep)

        queued = {r.servers[0] for r in others if r.need.unshelve and r.stage is not Stage.STARTED}
        over = [
            it for it in live if not _is_in_progress(it, census, requested | queued, unscheduled)
        ]
        self._unsettled.hurry(it.server for it in live if it.id not in self._followed)
        self._unsettled.hurry(it.server for it in over)
        self._followed = {hold.id for hold in live}
        # Nothing names the other servers of a multi-create that the filter has admitted.
        list_all = check or any(it.sibling for it in over)
        self._read_placement({it.server for it in live}, list_all, sweep)

        regrouped = self._groups.refresh(records.holds, live, records.groups, sweep)
        if records.preemptions != self._preemptions:
            victims |= {each.server for each in (*records.preemptions, *self._preemptions)}
        if projects := records.exposure.changed_projects:
            victims |= {uuid for uuid, it in census.servers.items() if it.project in projects}
            projects.clear()
        self._touch(victims | regrouped | records.ends.changed | records.exposure.changed_servers)
        records.ends.changed.clear()
        records.exposure.changed_servers.clear()
        self._preemptions = records.preemptions
        self._follow_mobility(records.mobility)
        owners = allocations.Owners(
            census,
            records.holds,
            records.preemptions,
            requested,
            due,
            self._groups.of_member,
            records.ends,
            records.exposure,
            records.mobility,
        )
        self._place(owners)
        self.eligibility.refresh(self._placed, self._providers, census, sweep)
        over_ids = {hold.id for hold in over}
        built, fell_back = _follow_starts(others, census)
        return Observation(
            census=census,
            changed_servers=self._changed_servers,
            trees=self._providers.trees,
            placed=self._placed,
            ended_holds=[it for it in records.holds if it.id in over_ids or self._shows(it)],
            gone=gone,
            built=built,
            fell_back=fell_back,
            eligibility=self.eligibility,
            groups=self._groups,
            ends=records.ends,
            aggregates=renames.known,
            is_checked=check,
            recent_servers=self.cells.recent,
        )

    def _follow_mobility(self, mobility: Mobility) -> None:
        placed = self._placed
        hosts = mobility.follow_hosts(placed.hosts, placed.layout)
        placed.touch_hosts(hosts & placed.hosts.keys())
        on_them = (each.consumer for name in hosts for each in placed.on_host.get(name, ()))
        mobility.follow_servers(self.cells.census.servers, self._changed_servers.union(on_them))
        self._touch(mobility.changed)
        mobility.changed.clear()

    def _is_unsent(self, hold: Hold, gone: set[str]) -> bool:
        """Nothing can have been allocated for it."""
        request = self._parked.by_server.get(hold.server)
        is_idle = request and request.stage in (Stage.WAITING, Stage.PLANNED) and not request.fault
        return bool(is_idle and hold.request and hold.server not in gone)

    def _shows(self, hold: Hold) -> bool:
        found = () if hold.sibling else self._placed.of_consumer.get(hold.server, ())
        return any(
            (each.resources, each.price_factor) == (hold.resources, hold.price_factor)
            for each in found
        )

    def _touch(self, servers: set[str]) -> None:
        moves = (each for server in servers & self._moves.keys() for each in self._moves[server])
        self._placed.touch([*servers, *moves], self._providers)

    def _read_cells(
        self, records: Records, renames: Renames, expected: set[str], sweep: bool
    ) -> None:
        census = self.cells.census
        changes = self.cells.refresh(records.deleted_since, expected, sweep, self._changed_servers)
        self._changed_servers.update(changes.servers)
        self._has_new_nodes |= changes.hosts
        self._touch(set(changes.servers))
        self._placed.touch_devices(changes.devices)
        for uuid, old in changes.servers.items():
            new = census.servers.get(uuid)
            if self._is_new and not (new and new.busy):
                continue  # the first list of providers shows it
            if not (old and new and _stays(old, new)):
                self._unsettled.hurry([uuid, *self._moves.get(uuid, ())])
        if self._has_new_nodes or renames.is_stale:
            self._placed.set_nodes(renames.apply(census), census.complete)

    def _is_settled(self, consumer: str) -> bool:
        server, holders = self.cells.census.servers.get(consumer), self._providers.holders
        if not server:
            return consumer not in holders and consumer not in self._placed.of_consumer
        hosts = {self._placed.name_of(each.root) for each in holders.get(consumer, ())}
        return not server.busy and (
            not hosts or (bool(server.node) and hosts <= {server.node, None})
        )

    def _read_placement(self, with_holds: set[str], list_all: bool, sweep: bool) -> None:
        providers, placed, census = self._providers, self._placed, self.cells.census
        if self._is_new:
            self._unsettled.hurry(it for it in providers.holders if not self._is_settled(it))
        due = self._unsettled.due()
        if sweep and not self._is_new:
            if not self._unswept:
                self._unswept = list(placed.hosts)
            page = self._unswept[-HOSTS_PER_SWEEP:]
            del self._unswept[-HOSTS_PER_SWEEP:]
            placed.touch_hosts(page)
            consumers = (it.consumer for name in page for it in placed.on_host.get(name, ()))
            due |= {it for it in consumers if it in providers.holders and not self._is_settled(it)}
        lacks_provider = self._has_new_nodes and any(
            root not in providers.trees for root in placed.roots
        )
        self._unsettled.look_up(
            due,
            lambda consumer: consumer in with_holds or consumer in census.servers,
            providers,
            list_all or lacks_provider or self._is_new,
        )
        providers.catch_up(sweep and not list_all)
        has_new_sharing = providers.find_shared(placed.roots, self._has_new_nodes, sweep)
        placed.touch_hosts(list(placed.hosts) if has_new_sharing else ())
        placed.touch_hosts(filter(None, map(placed.name_of, providers.changed_roots)))
        placed.touch(due | providers.changed_consumers, providers)
        placed.layout += providers.has_new_inventory
        self._unsettled.put_off(due, lambda it: it not in with_holds and self._is_settled(it))
        self._unsettled.add(it for it in providers.changed_consumers if not self._is_settled(it))
        providers.forget_changes()
        self._is_new = self._has_new_nodes = False

    def _place(self, owners: allocations.Owners) -> None:
        placed = self._placed
        placed.update(owners, self._providers, self.cells.census)
        for name in placed.changed:
            for allocation in placed.on_host.get(name, ()):
                if allocation.moving:
                    self._moves.setdefault(allocation.moving, set()).add(allocation.consumer)
        lasting = ((it, moves & placed.of_consumer.keys()) for it, moves in self._moves.items())
        self._moves = {server: moves for server, moves in lasting if moves}


def _stays(old: cells.Server, new: cells.Server) -> bool:
    """Whether a change to a server has left its allocation alone."""
    is_same = (old.node, old.flavor, old.state) == (new.node, new.flavor, new.state)
    return is_same and not old.busy and not new.busy


def _follow_starts(requests: Sequence[Request], census: cells.Census) -> tuple[set[str], set[str]]:
    """The requests whose servers are built, deleted or no longer shelved, and the unshelves whose
    host has failed."""
    over, fell_back = set(), set()
    for request in requests:
        servers: Iterable[cells.Server | None] = map(census.servers.get, request.servers)
        if not request.need.unshelve:
            is_building = any(each and each.building for each in servers)
            if request.stage is Stage.STARTED and census.complete and not is_building:
                over.add(request.id)
        elif not (server := census.servers.get(request.servers[0])):
            if census.complete:
                over.add(request.id)
        elif not server.busy and not server.offloaded:
            over.add(request.id)
        elif not server.busy and request.stage is Stage.STARTED:
            fell_back.add(request.id)
    return over, fell_back


def _is_in_progress(
    hold: Hold, census: cells.Census, requested: set[str], unscheduled: set[str]
) -> bool:
    """Whether Nova is still working on the hold's server."""
    patience = ORPHANED_SIBLING_SECONDS if hold.sibling else ORPHANED_SECONDS
    may_yet_allocate = hold.server in unscheduled and (
        hold.server in requested or clock.now() - hold.taken_at <= patience
    )
    if hold.sibling:
        return may_yet_allocate
    server = census.servers.get(hold.server)
    return may_yet_allocate or hold.server in requested or bool(server and server.busy)
