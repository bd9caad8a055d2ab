"""Expires seat holds and frees their seats, together or not at all."""

from datetime import timedelta

from tables import Hold, Seat
from tickhost import NOW, Deadline, Filter, FixedDelay, Machine, Plugin, Task, Tick

SWEEP_LIMIT = 10_000
"""The most holds that one sweep expires."""

RUN_OUT = Hold.EXPIRES_AT.le(NOW)

plugin = Plugin("hold-expiry")
plugin.table(
    Hold.TABLE,
    key=[Hold.ID],
    read=[Hold.SEAT_ID, Hold.EXPIRES_AT],
    machines=[Machine(Hold.STATUS, [(Hold.ACTIVE, Hold.EXPIRED)])],
)
plugin.table(Seat.TABLE, key=[Seat.ID], machines=[Machine(Seat.STATUS, [(Seat.HELD, Seat.AVAILABLE)])])


@plugin.batch(Deadline("expire", Hold.EXPIRES_AT, Hold.ID, where=Hold.STATUS.eq(Hold.ACTIVE)), batch=1000)
def expire_due(holds: list[Task[int]]) -> None:
    expire(RUN_OUT & Hold.ID.one_of(hold.data for hold in holds))


@plugin.each(FixedDelay("sweep", timedelta(seconds=30)))
def sweep(_: Task[Tick]) -> None:
    expire(RUN_OUT, limit=SWEEP_LIMIT)


def expire(holds: Filter, limit: int | None = None) -> None:
    expiry = Hold.STATUS.transition(Hold.ACTIVE, Hold.EXPIRED)
    seat_ids = Hold.TABLE.update(expiry, where=holds, limit=limit, returning=Hold.SEAT_ID)
    seats = Seat.ID.one_of(seat_ids)

    # Without the lock, two runs that expire two holds of one seat would each see the other's
    # hold as active, and the seat would stay held for ever.
    Seat.TABLE.select(Seat.ID, where=seats, order_by=[Seat.ID], lock=True)
    still_held = Hold.TABLE.exists(Hold.SEAT_ID.eq(Seat.ID.outer()) & Hold.STATUS.eq(Hold.ACTIVE))
    Seat.TABLE.update(Seat.STATUS.transition(Seat.HELD, Seat.AVAILABLE), where=seats & ~still_held)
