"""kernel="auto" on dated rows: the series' model, and cycles that the calendar does not give."""

from collections.abc import Callable

import numpy as np

from ..._data.calendar import amount
from ...kernels import Kernel, Periodic, Season
from ..inference.fit import Fit
from .seasons import Lead, leads_in, leads_in_y, worth_trying
from .series import drifting
from .table import Table
from .terms import Structure

_MOST_CYCLES = 3
_PENALTY = 6.0  # nats for a cycle's four numbers, besides what the best period gains by chance
_NONE = "The kernel search found no cycle beyond those of the calendar."


def with_cycles(fit: Fit, refit: Callable[[Kernel], Fit]) -> Fit:
    """Add one cycle after another, from peaks of the periodogram, while the evidence gains."""
    table, start = Table(fit.inputs.schema, fit.data), fit
    if not np.ptp(fit.data.residual):
        return fit
    in_y = leads_in_y(table)
    for _ in range(_MOST_CYCLES):
        leads = _new_leads(table, fit, in_y)
        rivals = [refit(fit.template + _cycle(table, lead)) for lead in leads]
        best = max(rivals, key=lambda rival: rival.optimum.evidence, default=fit)
        if best.optimum.evidence < fit.optimum.evidence + table.chance_gain + _PENALTY:
            break
        fit = best
    return fit.noting(_NONE) if fit is start else fit.noting(*_findings(table, fit, start))


def _new_leads(table: Table, fit: Fit, in_y: list[Lead]) -> list[Lead]:
    """Peaks of y and of what the fit leaves unexplained, apart from the kernel's own seasons."""
    process, leaves = fit.optimum.processes[0], fit.hyperparameters.kernel.leaves()
    values = process.posterior.solved @ process.weights
    leads = in_y + [x for c in table.cycles for x in leads_in(table, fit.data.X, values, c)]
    known = [(k.positions[0], k.orders / k.cycle) for k in leaves if isinstance(k, Season)]
    known += [(k.positions[0], np.arange(1, 5) / k.period) for k in leaves if type(k) is Periodic]

    def is_known(lead: Lead) -> bool:
        gaps = (np.abs(rates - 1 / lead.period) for c, rates in known if c == lead.column)
        return any(gap.min() * table.spans[lead.column] < 1 for gap in gaps)

    fresh = [lead for lead in leads if not is_known(lead)]
    return worth_trying(table, Structure((), 0.0), fresh, table.chance_gain - 2)


def _cycle(table: Table, lead: Lead) -> Kernel:
    x, y, period = table.data.X[:, lead.column], table.data.residual, float(lead.period)
    power = abs(2 * np.mean(np.exp(2j * np.pi * (x - x[0]) / period) * (y - y.mean()))) ** 2
    keys = [table.inputs.key(lead.column)]
    season = Periodic(period=period, lengthscale=2.0, variance=2.5 * float(power), columns=keys)
    return drifting(season, period)


def _findings(table: Table, fit: Fit, start: Fit) -> list[str]:
    gain, schema = fit.optimum.evidence - start.optimum.evidence, table.inputs
    return [f"The kernel search beat the default by {gain:,.1f} nats. It found:"] + [
        f"- a period of {amount(schema, k.positions[0], k.period.item(), 5)} "
        f"in column {schema.names[k.positions[0]]!r}."
        for k in fit.hyperparameters.kernel.leaves()
        if isinstance(k, Periodic)
    ]
