"""What times give: their cycles, or the span from one to another."""

from dataclasses import replace

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.data.cells import Parsed
from evoae_rs.data.columns import Column
from evoae_rs.data.roles.numbers import A_TIME
from evoae_rs.data.times import DAY, WEEK
from evoae_rs.errors import InputError, quoted


def judge_times(times: dict[str, Parsed], chosen: set[str]) -> dict[str, Column]:
    """Give each time its gap from an earlier column or else its cycles, or let it pass."""
    found: dict[str, Column] = {}
    earlier: dict[str, Array] = {}
    for name, parsed in times.items():
        if name not in chosen and (parsed.bad or parsed.unclear):
            reason = (
                f"times, but not {quoted(parsed.bad[1])}"
                if parsed.bad
                else f"times, but {quoted(str(parsed.unclear))} could be month or day first"
            )
            found[name] = Column(name, "passed", reason)
            continue
        column = Column(name, "time", day_first=parsed.day_first)
        some = parsed.values[:: max(1, len(parsed.values) // 5000)]
        since = next((other for other in earlier if _move_together(earlier[other], some)), None)
        if since:
            found[name] = replace(column, reason=f"the time from {quoted(since)}", since=since)
            if found[since].role == "passed":
                found[since] = replace(found[since], role="time", reason="the start of a span")
            continue
        earlier[name], periods = some, _cycles(some)
        cycles = " and ".join({DAY: "hour", WEEK: "weekday"}[period] for period in periods)
        found[name] = replace(column, reason=f"its {cycles}", periods=periods)
        if not periods:
            found[name] = replace(column, role="passed", reason=A_TIME)
    for name in sorted(chosen & {name for name in found if found[name].role == "passed"}):
        raise InputError(f"the times of {quoted(name)} cover too few days to give a feature")
    return found


def _move_together(first: Array, second: Array) -> bool:
    """Whether the gap between two times is a span of its own, and not just one of them again."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    return len(first) > 1 and bool(np.std(second - first) < 0.5 * min(first.std(), second.std()))


def _cycles(times: Array) -> tuple[int, ...]:
    """Return the periods that the times pass through three times, and at several points."""
    times = np.unique(times[~np.isnan(times)])
    if len(times) < 2:
        return ()
    low, high = np.quantile(times, [0.01, 0.99])
    step = np.median(np.diff(times))
    return tuple(
        period
        for period in (DAY, WEEK)
        if high - low >= 3 * period and step < period / 2 and len(np.unique(times % period)) > 2
    )
