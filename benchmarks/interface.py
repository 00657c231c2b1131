"""Every public function and method beside its fastest peer, with its peak memory and its growth.

Run: python benchmarks/interface.py [--quick] [FILTER ...]

A filter keeps the cases whose area or name holds it. --quick makes each call once, at the smallest
size, to see that it runs. Memory is what tracemalloc sees of one more call. Growth is the time at n
over that at n / 10. A peer gets the better of one thread and all, unless a call is slow.
"""

import argparse
import gc
import logging
import sys
import warnings
from itertools import groupby
from typing import NamedTuple

from _interface import CASES
from _interface.census import Census
from _measure import best_time, duration, header, row, time_per_call, timed
from gp_exact import traced_peak
from threadpoolctl import ThreadpoolController

COLUMNS = "n", "probcost", "peak memory", "fastest peer", "its time", "speed-up", "growth", "needed"
SLOW, BRIEF = 1.0, 0.01  # seconds; a slow call is timed once, and brief ones in batches
NOTICED = 1e-3  # seconds; a quicker call is no fault, unless it has a target of its own
ALLOWANCE = 1.5  # on the growth that a job needs, for caches and logarithms

THREADS = ThreadpoolController()


class Faults(NamedTuple):
    failed: list
    slower: list
    growing: list


def seconds(call):
    first = timed(call)[0]
    if first > SLOW:
        return first
    return min(first, best_time(call, 0.1, 1) if first > BRIEF else time_per_call(call, 2 * BRIEF))


def peer_seconds(call):
    together = seconds(call)
    if together > SLOW:
        return together
    with THREADS.limit(limits=1):
        return min(together, seconds(call))


def size(count):
    return f"{count / 1e6:.3g} MB" if count >= 1e5 else f"{count / 1e3:.3g} kB"


def warm_up(case, census):
    """Make each call once, to load and compile what it needs and to see that the jobs agree."""
    ours, peers = case.calls(case.sizes[0])
    with census:
        result = ours()
    for name, peer in peers.items():
        case.check(result, peer(), name)
    return peers


def comparison(case, n, own, peers, faults):
    """The cells about the fastest peer."""
    if not peers:
        return "", "", ""
    theirs, peer = min((peer_seconds(call), name) for name, call in peers.items())
    target = "" if case.wanted == 1 else f" (target {case.wanted:.2g}x)"
    speedup = f"{theirs / own:.2f}x{target}"
    if theirs / own < case.wanted and (own > NOTICED or target):
        faults.slower.append((theirs / own, f"{case.title(n)}: {speedup} beside {peer}"))
    return peer, duration(theirs), speedup


def growth(case, times, faults):
    """The cells about the last tenfold step to the largest size."""
    n = case.sizes[-1]
    if n // 10 not in times:
        tenth = case.calls(n // 10)[0]
        tenth()
        times[n // 10] = seconds(tenth)
    ratio, needed = times[n] / times[n // 10], 10**case.power
    if ratio > ALLOWANCE * needed:
        faults.growing.append((needed / ratio, f"{case.title(n)}: {ratio:.1f}x, needs {needed}x"))
    return f"{ratio:.1f}x", f"{needed}x"


def measure(case, faults):
    times = {}
    for n in case.sizes:
        ours, peers = case.calls(n)
        memory = size(traced_peak(ours)[0]) if case.in_process else ""
        times[n] = seconds(ours)
        beside = comparison(case, n, times[n], peers, faults)
        grown = growth(case, times, faults) if n and n == case.sizes[-1] else ("", "")
        row(case.name, f"{n:,}" if n else "", duration(times[n]), memory, *beside, *grown)


def run(case, quick, census, faults):
    try:
        peers = warm_up(case, census)
        if quick:
            row(case.name, "runs", ", ".join(peers))
        else:
            measure(case, faults)
    except Exception as error:  # one broken case must not cost the rest of a long run
        text = " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())[:200]
        faults.failed.append((0, f"{case.title()}: {text}"))
        row(case.name, text, *[""] * (1 if quick else len(COLUMNS) - 1))


def report(title, entries):
    """The worst come first."""
    print(f"\n## {title}\n")
    print("\n".join(f"- {text}" for _, text in sorted(entries)) or "None.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("filters", nargs="*", type=str.lower)
    parser.add_argument("--quick", action="store_true", help="only see that each case runs")
    options = parser.parse_args()
    chosen = [
        c for c in CASES if any(word in c.title().lower() for word in options.filters or [""])
    ]
    if not chosen:
        parser.error(f"No case matches. The areas are {[*dict.fromkeys(c.area for c in CASES)]}.")
    census, faults = Census(), Faults([], [], [])
    for area, cases in groupby(chosen, lambda case: case.area):
        print(f"\n## {area}")
        header("case", *(("result", "peers") if options.quick else COLUMNS))
        for case in cases:
            run(case, options.quick, census, faults)
    missed = [] if options.filters else [(0, name) for name in census.missed()]
    if not options.filters:
        report("Public names that no case calls", missed)
    report("Cases that failed", faults.failed)
    if not options.quick:
        report("Below a target, or over a millisecond and slower than the peer", faults.slower)
        report(f"Growing over {ALLOWANCE} times as fast as the job needs", faults.growing)
    return bool(missed or faults.failed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # accuracy has its own benchmarks
    logging.disable(logging.WARNING)
    gc.freeze()  # or a collection of all that the peers loaded lands in some unlucky timing
    sys.exit(main())
