"""For each reason to wait, what the server's user and what an operator can do about it."""

from typing import NamedTuple


class Advice(NamedTuple):
    user: str
    operator: str


ADVICE = {
    "queued": Advice(
        "Look again in a minute. If this lasts, tell your operator.",
        "If this lasts, start nova-fairshare-queue, or read its log.",
    ),
    "capacity": Advice(
        "Wait, delete or shelve servers that you no longer need, or ask for a smaller flavor.",
        "Add or enable hosts that suit it, lower any headroom that 'status' shows, or give it the "
        "next room with 'queue promote'.",
    ),
    "limit": Advice(
        "Delete or shelve servers that count against that limit, or ask your operator to raise it.",
        "Raise that limit in the policy.",
    ),
    "credits": Advice(
        "See 'openstack fairshare credit show'. At a cap, delete or shelve servers. With an empty "
        "budget, wait for its refill or ask your operator for a grant.",
        "At a cap, raise it in the policy. With an empty budget, add to it with 'credit grant'.",
    ),
    "reserved": Advice(
        "Wait, or ask for a smaller flavor or a shorter time limit.",
        "See the reservations in 'status'. Holding the request that they are for frees the room.",
    ),
    "booked": Advice(
        "Wait until the booking is over, or ask for a time limit that ends before it begins. With "
        "the hint fairshare:min_time_limit, a server gets the longest that does.",
        "Find what is in its way with 'booking list', and end that with 'booking delete'.",
    ),
    "not_before": Advice(
        "Nothing: it waits for the time that its hint fairshare:not_before gives.",
        "Nothing: it waits for the time that its user has asked for.",
    ),
    "guarantee": Advice(
        "Wait, or ask for a preemptible flavor, which may use room that other groups lend.",
        "Lower the guarantees in that pool, let them lend, or add hosts.",
    ),
    "quota": Advice(
        "Delete servers of the project, also shelved ones, or ask your operator for more quota.",
        "Raise the project's Nova quota.",
    ),
    "held": Advice("Ask your operator to release it.", "Let it go on with 'queue release'."),
    "failed": Advice(
        "Wait: it is tried again for about an hour. If this lasts, tell your operator.",
        "Read the log of the conductor, or of the host that it was sent to.",
    ),
    "key": Advice("Tell your operator.", "Give every conductor the same key_file."),
    "invalid": Advice(
        "Tell your operator.", "Read the queue service's log, or end it with 'queue cancel'."
    ),
    "starting": Advice("Nothing: it is being started.", "Nothing: it is being started."),
    "ending": Advice("Nothing: it is being ended.", "Nothing: it is being ended."),
}

GIVES_UP = Advice(
    "It will give up before its expected start, unless room comes free sooner.",
    "It will give up before its expected start, unless room comes free sooner or you promote it.",
)
