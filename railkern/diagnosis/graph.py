"""A diagnoser as one module of standard operators, for export."""

import torch
from torch import Tensor, nn

from railkern.data.quality import OVERLOAD
from railkern.diagnosis.changes import has_change
from railkern.diagnosis.decide import Doubts
from railkern.diagnosis.diagnoser import Diagnoser
from railkern.diagnosis.judge import Sighted
from railkern.diagnosis.measure.coverage import silent_in
from railkern.diagnosis.measure.instruments import MOST_STRETCHES, WINDOWS_IN_A_STRETCH
from railkern.diagnosis.measure.summaries import Summary

OUTPUTS = ("label", "confidence", "score", "probabilities")
NOT_EXPORTABLE = {"orders": "shaft orders", "lagged": "the prediction of coupled sensors"}


class Graph(nn.Module):
    """Maps a signal ``(C, samples)``, at the examples' rate, to ``OUTPUTS``.

    The label is an index into ``Diagnoser.classes``, or -1 for none. A signal that changes, or has
    a dead channel or a value that is missing or out of range, gets none.

    Args:
        lesser: Leave out what standard operators cannot compute, rather than refuse.
    """

    def __init__(self, diagnoser: Diagnoser, lesser: bool = False) -> None:
        super().__init__()
        self.judge, self.instruments = diagnoser.judge, diagnoser.instruments
        statistics = self.judge.library.panel().scope.statistics
        lost = [words for name, words in NOT_EXPORTABLE.items() if name in statistics]
        kept = statistics - NOT_EXPORTABLE.keys()
        if kept <= {"energy"}:
            raise ValueError(f"these examples hold only {lost[-1]}, which cannot be exported")
        if lost and not lesser:
            raise ValueError(
                f"{' and '.join(lost)} cannot be exported, so the graph would not judge as "
                "diagnose does. To export a graph that does without, pass --lesser"
            )
        self.panel = self.judge.library.panel(kept)
        self.meters = nn.ModuleList(self.instruments.meters)
        self._channels = sorted(self.judge.library.channels)
        self._fit_all_that_is_lazy()

    def _fit_all_that_is_lazy(self) -> None:
        """Or the fitting would be traced too."""
        summary = self.panel.examples[0].summary
        self.panel.traces(self.panel.see(summary))
        self.panel.history  # noqa: B018
        if len(self.panel.names) > 1:
            self.panel.classes  # noqa: B018
        if len(self.panel.baseline):
            guard = self.judge.library.guard_beside(self.panel, self.panel.scope.statistics)
            guard.states  # noqa: B018

    def forward(self, signal: Tensor) -> tuple[Tensor, ...]:
        is_number = signal.abs() < OVERLOAD
        stretches = self._stretches(torch.where(is_number, signal, 0))
        whole = self.instruments.settled(stretches.merged())
        whole = whole._replace(stats={k: whole.stats[k] for k in self.panel.scope.statistics})

        is_silent = silent_in(stretches.stats["energy"])
        traces = self.panel.traces(self.panel.see(self.instruments.settled(stretches)))
        is_broken = is_silent[:, self._channels].any() | ~is_number.all()
        no = torch.tensor(False)
        doubts = Doubts(
            is_blind=is_broken | has_change(traces, stretches.windows),
            lacks_sensor=no,
            has_gaps=no,
            is_too_short=self.judge.is_too_short(self.panel, whole.windows),
            is_untested=no,
        )
        sighted = Sighted(whole, self.panel, self.panel.see(whole), frozenset())
        decision = self.judge.decision(sighted, doubts)
        return tuple(getattr(decision, name)[0] for name in OUTPUTS)

    def _stretches(self, signal: Tensor) -> Summary:
        """Those of ``Instruments.measure``, padded with copies that count no windows."""
        starts = self.instruments.starts_to_the_end(signal.shape[-1])
        windows = signal[:, starts[:, None] + torch.arange(self.instruments.window)].transpose(0, 1)
        places, total = torch.ones_like(starts).cumsum(0) - 1, torch.ones_like(starts).sum()
        count = (total // WINDOWS_IN_A_STRETCH).clamp(1, MOST_STRETCHES)
        rows = torch.arange(MOST_STRETCHES)
        members = (places * count // total == rows.minimum(count - 1)[:, None]).float()
        sizes = members.sum(1)
        shares = members / sizes[:, None]
        stats = {
            name: (shares @ values.flatten(1)).view(-1, *values.shape[1:])
            for meter in self.meters
            for name, values in meter(windows).items()
        }
        return Summary(stats, sizes * (rows < count))
