"""The answer to a call that takes many keys or rows."""


class Flags(list[bool]):
    """One flag for each item of the call. Ask `all(flags)` or `any(flags)`: a plain `[False]` would be true."""

    def __bool__(self) -> bool:
        if len(self):
            raise TypeError("this is a list with a flag for each item: test it with `all(…)` or `any(…)`")
        return False
