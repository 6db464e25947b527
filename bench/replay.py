"""Hands pytest-benchmark times that were taken elsewhere, so that it can list, save and compare them."""


class Clock:
    now = 0.0

    @classmethod
    def read(cls):
        return cls.now


def replay(benchmark, group, seconds):
    """`benchmark` must have `Clock.read` as its timer, which conftest.py gives it."""
    waiting = iter(seconds)

    def advance():
        Clock.now += next(waiting)

    benchmark.group = group
    benchmark.pedantic(advance, rounds=len(seconds))
