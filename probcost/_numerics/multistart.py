"""Several climbs, each given up as soon as it cannot find anything new."""

from collections.abc import Iterable

from .trust_region import Climb

_SAME = 0.3  # nats; optima closer in height than this count as equal, and the earlier one wins


def multistart(climbs: Iterable[Climb], tolerance: float, within: float = 0.0) -> list[Climb]:
    """The highest optimum, then the distinct others that lie `within` so many nats of it."""
    found: list[Climb] = []
    for climb in climbs:
        target = found[0].here.value + _SAME - within if found else None
        climb.run(tolerance, target, found)
        if target is None or climb.here.value > found[0].here.value + _SAME:
            found.insert(0, climb.run(tolerance))
        elif climb.is_done(tolerance):
            found.append(climb)
    best, *others = found
    close = [climb for climb in others if _SAME < best.here.value - climb.here.value < within]
    return [best, *sorted(close, key=lambda climb: -climb.here.value)]
