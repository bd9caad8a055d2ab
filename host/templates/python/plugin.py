"""Expires each coupon when its `valid_until` arrives."""

from datetime import datetime

from tickhost import Deadline, Machine, Plugin, Table, Task

COUPON = Table("coupon")
ID = COUPON.column("id", int)
STATUS = COUPON.column("status", str)
VALID_UNTIL = COUPON.column("valid_until", datetime)

plugin = Plugin("my-plugin")
plugin.table(COUPON, key=[ID], read=[VALID_UNTIL], machines=[Machine(STATUS, [("OPEN", "EXPIRED")])])


@plugin.batch(Deadline("expire", VALID_UNTIL, ID, where=STATUS.eq("OPEN")))
def expire(coupons: list[Task[int]]) -> None:
    COUPON.update(STATUS.transition("OPEN", "EXPIRED"), where=ID.one_of(coupon.data for coupon in coupons))
