"""How many evaluations each stage of a fit may spend, and what accuracy it must reach."""

from dataclasses import dataclass

from .target import LogDensity

LARGEST_ARRAY = 2**24  # elements in a table of draws


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Errors are the largest standard error of any mean or sd, in posterior sds."""

    first_draws: int  # fixed draws on which the ELBO is maximised
    most_draws: int
    starts: int  # in the search for other modes
    climbs: int  # further fits, from starts that end somewhere new
    sample_sizes: tuple[int, ...]  # of the rounds of importance sampling
    least_efficiency: float  # effective draws per draw; weights below it can hide a whole tail
    chains: int  # at most
    most_steps: int  # leapfrog steps of each chain, after which no more draws are begun
    wanted_error: float  # at which sampling stops
    allowed_error: float  # above which the fit is flagged


_DEFAULT = Budget(
    first_draws=32,
    most_draws=4096,
    starts=24,
    climbs=3,
    sample_sizes=(4096, 8192, 8192, 16384, 16384, 32768),
    least_efficiency=0.3,
    chains=32,
    most_steps=20_000,
    wanted_error=0.02,
    allowed_error=0.035,
)
_COSTLY = Budget(
    first_draws=8,
    most_draws=128,
    starts=6,
    climbs=1,
    sample_sizes=(512, 1024, 1024, 2048),
    least_efficiency=0.01,
    chains=8,
    most_steps=1000,
    wanted_error=0.05,
    allowed_error=0.08,
)


def budget_of(target: LogDensity) -> Budget:
    return _COSTLY if target.costly else _DEFAULT
