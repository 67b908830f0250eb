"""Diagnosis of sensors that predict one another, by the error of a healthy machine's prediction.

A fault is a direction away from healthy, and its severity is a length along that direction.
``docs/accuracy.md`` says how the constants were chosen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from railkern.diagnosis.changes import Trace
from railkern.diagnosis.matches import Cause, Matches, sure_if_above
from railkern.diagnosis.prediction import LAGS, Predictor, Residual, rearranged
from railkern.diagnosis.states import LEAST_RISE
from railkern.diagnosis.summaries import Example, Scope, Summary
from railkern.diagnosis.wiring import Wiring, drifting, likeliest_wiring


class Limits(NamedTuple):
    """How far a healthy recording strays, beyond what chance gives one of its length.

    Attributes:
        cosine: Toward any fault.
        largest: The logarithm of its error's largest variance.
        square: Its squared length.
    """

    cosine: float
    largest: float
    square: float


IN_ONE_STATE, BETWEEN_STATES = Limits(0.12, 0.3, 0.0), Limits(0.33, 0.7, 1.2)
MOST_UNEXPLAINED = 0.5  # of the length along a fault, squared: an angle of 35 degrees
LEAST_CAUGHT = 0.75  # of the faulty examples, for anything to be passed as healthy
SPEED_MARGIN = 0.03  # within which two speeds are one
SHARPNESS = 50.0  # the log odds for a class that explains all of a departure
FOLDS, MANY_HEALTHY = 3, 8
MODEL_SHARE = 0.5  # of the length of the examples' errors

_latest_residuals = WeakIdKeyDictionary()  # outside the matchers, so that those can be pickled


class _Departure(NamedTuple):
    """Of Q recordings from healthy. The three ratios are over their limits.

    Attributes:
        fault: The class that it leans toward most.
        lean: The cosine with that fault's direction.
        misfit: What that fault leaves unexplained.
        anomaly: The error's largest variance.
    """

    fault: Tensor
    severity: Tensor
    lean: Tensor
    misfit: Tensor
    anomaly: Tensor
    probabilities: Tensor


class CoupledMatcher:
    """Has the interface of :class:`Matcher`. Without healthy examples, the others stand in."""

    def __init__(
        self, examples: Sequence[Example], scope: Scope, healthy: str | None, hop: int
    ) -> None:
        self.scope, self.misfits, self._hop = scope, dict[int, str](), hop
        self.classes = sorted({each.label for each in examples})
        self.labels = torch.tensor([self.classes.index(each.label) for each in examples])
        self.view_names = ["residual", "model"] if "embedding" in scope.statistics else ["residual"]
        self._healthy = self.classes.index(healthy) if healthy in self.classes else -1
        is_usual = (self.labels == self._healthy) | (self._healthy < 0)
        wholes = [each.summary.rows(slice(1)) for each in examples]
        windows = torch.cat([each.windows for each in wholes]).double()
        covariances = [self._covariances(each)[0] for each in wholes]
        shares = windows[is_usual] / windows[is_usual].sum()
        usual = [each for each, is_used in zip(covariances, is_usual, strict=True) if is_used]
        self._predictor = Predictor(usual, shares)

        residuals = list(map(self._predictor.residual, covariances))
        self._gains = torch.stack([each.gains for each in residuals])
        self._levels = torch.stack(list(map(_level, covariances)))
        self._loudest = float(self._levels[is_usual].max()) + LEAST_RISE
        self._gain_range = self._gains[is_usual].abs().amax(0)
        vectors = torch.stack([each.logs.flatten() for each in residuals])
        self._model_weight = 0.0
        if "embedding" in scope.statistics:
            features = torch.cat([each.stats["embedding"][:, 0] for each in wholes]).double()
            spreads = [(each - each.mean(0)).norm() for each in (vectors, features)]
            self._model_weight = (
                MODEL_SHARE
                * float(spreads[0] / spreads[1].clamp_min(1e-6))
                * (len(self.classes) > 1)
            )
            vectors = torch.cat([vectors, self._model_weight * features], 1)
        self._centre = shares @ vectors[is_usual]
        speeds = [each.speed for each in examples if each.label == healthy and each.speed]
        has_speeds = bool(speeds) and max(speeds) > (1 + SPEED_MARGIN) * min(speeds)
        self._learn_directions(vectors - self._centre, windows, has_speeds)

    def _covariances(self, summary: Summary) -> list[Tensor]:
        return [rearranged(each, self.scope.channels) for each in summary.stats["lagged"]]

    def _noise(self, windows: Tensor) -> Tensor:
        """The squared length by which chance moves a recording of so many windows."""
        return len(self.scope.channels) ** 2 / (windows * self._hop)

    def _learn_directions(self, offsets: Tensor, windows: Tensor, has_speeds: bool) -> None:
        """What a class's recordings differ by is discounted, and so all that lies between them."""
        chance = float(self._noise(windows).mean())
        self._nuisance, self._examples, means = self._directions_from(offsets, self.labels, chance)
        self._lengths, self._directions = means.norm(dim=1), nn.functional.normalize(means)
        is_healthy = self.labels == self._healthy
        has_states = has_speeds or len(_large_directions(offsets[is_healthy], chance)) > 0
        self._limits = BETWEEN_STATES if has_states else IN_ONE_STATE

        # Examples that are left out show how far a recording strays, and how often it is named.
        strays, faults = [], []
        places = (self.labels[:, None] == self.labels).tril(-1).sum(1)
        has_mates = self.labels.bincount()[self.labels] > 1
        for fold in range(FOLDS):
            is_out = has_mates & (places % FOLDS == fold)
            if is_out.any():
                nuisance, _, means = self._directions_from(
                    offsets[~is_out], self.labels[~is_out], chance
                )
                rest = _without(offsets[is_out], nuisance)
                cosines = nn.functional.normalize(rest) @ nn.functional.normalize(means).T
                strays.append((rest[is_healthy[is_out]], cosines[is_healthy[is_out]].amax(1)))
                is_faulty = ~is_healthy[is_out]
                faults.append((cosines[is_faulty], self.labels[is_out][is_faulty]))
        if is_healthy.sum() >= MANY_HEALTHY:
            rest, cosines = map(torch.cat, zip(*strays, strict=True))
            own = (
                cosines.quantile(0.9),
                self._largest(rest).quantile(0.9),
                rest.square().sum(1).median(),
            )
            self._limits = Limits(*map(max, self._limits, map(float, own)))
        tried = sum(len(labels) for _, labels in faults)
        named = sum(int((cosines.argmax(1) == labels).sum()) for cosines, labels in faults)
        caught = sum(int((cosines.amax(1) > self._limits.cosine).sum()) for cosines, _ in faults)
        # Two successes are assumed, so that a set with no repeats is trusted.
        self._naming, self._catching = ((count + 2) / (tried + 2) for count in (named, caught))

    def _directions_from(
        self, offsets: Tensor, labels: Tensor, chance: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What is discounted, the examples without it, and each fault's mean."""
        members = nn.functional.one_hot(labels, len(self.classes)).double()
        shares = members.T / members.sum(0)[:, None]
        if self._healthy >= 0:
            shares[self._healthy] = 0
        # Along its own direction, a fault differs in severity, which must be kept.
        along = nn.functional.normalize(shares @ offsets)[labels]
        nuisance = _large_directions(
            offsets - (offsets * along).sum(1, keepdim=True) * along, chance
        )
        examples = _without(offsets, nuisance)
        return nuisance, examples, shares @ examples

    def _matrices(self, offsets: Tensor) -> Tensor:
        count = len(self.scope.channels)
        return offsets[:, : count**2].view(-1, count, count)

    def _largest(self, offsets: Tensor) -> Tensor:
        """The logarithm of the error's largest variance, over its usual one."""
        return torch.linalg.eigvalsh(self._matrices(offsets))[:, -1]

    def _residuals(self, summary: Summary) -> list[Residual]:
        """Kept while the summary lives, since its changes and its timeline both need them."""
        predictor, residuals = _latest_residuals.get(summary.stats["lagged"], (None, []))
        if predictor is not self._predictor:
            residuals = list(map(self._predictor.residual, self._covariances(summary)))
            _latest_residuals[summary.stats["lagged"]] = self._predictor, residuals
        return residuals

    def _offsets(self, summary: Summary) -> tuple[Tensor, list[Residual]]:
        residuals = self._residuals(summary)
        vectors = torch.stack([each.logs.flatten() for each in residuals])
        if "embedding" in self.scope.statistics:
            vectors = torch.cat([vectors, self._model_weight * summary.stats["embedding"][:, 0]], 1)
        return _without(vectors - self._centre, self._nuisance), residuals

    def _departure(self, offsets: Tensor, windows: Tensor) -> _Departure:
        squares, noise = offsets.square().sum(1), self._noise(windows.double())
        lengths = offsets @ self._directions.T
        length, fault = lengths.max(1)
        severity = length / self._lengths[fault].clamp_min(1e-9)
        lean = (length / squares.sqrt().clamp_min(1e-9)).clamp_min(1e-3) / self._limits.cosine

        edge = 2 * (noise / len(self.scope.channels)).sqrt()  # of a random matrix's eigenvalues
        anomaly = self._largest(offsets) / (edge + self._limits.largest)
        # Noisier sensors blunt a fault and turn it a little, which a weak one is forgiven.
        weakness = (0.6 - severity).clamp(0, 0.3) * length.clamp_max(2)
        allowed = MOST_UNEXPLAINED * length**2 + 1.5 * noise + self._limits.square + 8 * weakness
        misfit = ((squares - length**2) / allowed).sqrt()

        explained = lengths.clamp_min(0).square() / (squares + noise / 2)[:, None]
        if self._healthy >= 0:
            explained[:, self._healthy] = self._limits.cosine**2
        return _Departure(
            fault, severity, lean, misfit, anomaly, (SHARPNESS * explained).softmax(1)
        )

    def match(self, summary: Summary) -> Matches:
        offsets = self._offsets(summary)[0]
        fault, severity, lean, misfit, anomaly, probabilities = self._departure(
            offsets, summary.windows
        )
        levels = torch.stack(list(map(_level, self._covariances(summary))))
        has_faults = len(self.classes) > (self._healthy >= 0)
        can_pass = self._healthy >= 0 and self._catching >= LEAST_CAUGHT

        is_fault = (lean > 1) & (misfit <= 1) & has_faults
        is_quiet = ~is_fault & (anomaly <= 1) & can_pass
        is_louder = is_quiet & (levels > self._loudest)
        is_named = is_fault | (is_quiet & ~is_louder)
        is_nearest_healthy = is_quiet | (not has_faults)
        nearest_class = torch.where(is_nearest_healthy, self._healthy, fault)
        apart = torch.cdist(offsets, self._examples)
        nearest = apart.masked_fill(self.labels != nearest_class[:, None], torch.inf).argmin(1)

        if_fault = self._naming * probabilities.amax(1) * sure_if_above(lean.minimum(misfit**-2))
        if_healthy = self._catching * sure_if_above(1 / lean.maximum(anomaly))
        is_odd = sure_if_above(anomaly.minimum(misfit**2) if has_faults else anomaly)
        if_unknown = 0.5 + self._naming * (is_odd - 0.5).clamp_min(0)
        confidence = torch.where(is_named, torch.where(is_fault, if_fault, if_healthy), if_unknown)
        score = torch.where(is_nearest_healthy, anomaly, misfit.maximum(1 / lean))
        unnamed = torch.where(is_louder, Cause.LOUDER, Cause.NO_MATCH)
        return Matches(
            label=torch.where(is_named, nearest_class, -1),
            confidence=confidence.float(),
            score=torch.where(is_louder, 10 ** ((levels - self._loudest) / 20), score).float(),
            nearest=nearest,
            cause=torch.where(is_named, Cause.MATCH, unnamed),
            rise=(levels - self._levels[nearest]).float(),
            probabilities=probabilities.float(),
            severity=torch.where(is_fault & (self._healthy >= 0), severity, torch.nan).float(),
        )

    def traces(self, summary: Summary) -> list[Trace]:
        return [Trace(self._matrices(self._offsets(summary)[0]).flatten(1), 0.01, 1 / self._hop)]

    def features(self, summary: Summary) -> Tensor:
        return self._offsets(summary)[0].float()

    def evidence(self, summary: Summary, found: Matches) -> Tensor:
        """``(C,)``: how much of the departure from healthy lies in each sensor's error."""
        return self._matrices(self._offsets(summary)[0])[0].square().sum(1)

    def wiring(self, summary: Summary) -> Wiring:
        return likeliest_wiring(self._predictor, self._covariances(summary)[0])

    def drifts(self, summary: Summary, found: Matches) -> dict[int, float]:
        """The gain of each sensor that is off by more than the examples, and the fault, explain."""
        excused = self._gain_range
        if found.label[0] != self._healthy:
            excused = excused + self._gains[self.labels == found.label[0]].mean(0).abs()
        return drifting(self._offsets(summary)[1][0].gains, excused)


def _level(covariance: Tensor) -> Tensor:
    return 10 * covariance.diagonal()[: len(covariance) // (LAGS + 1)].double().log10().mean()


def _large_directions(rows: Tensor, chance: float) -> Tensor:
    """``(k, D)``: those in which the rows differ by more than a squared length of ``chance``."""
    if len(rows) < 2:
        return rows[:0]
    squares, mixtures = torch.linalg.eigh(rows @ rows.T)
    is_large = squares > 2.5 * chance
    return nn.functional.normalize(mixtures[:, is_large].T @ rows)


def _without(rows: Tensor, directions: Tensor) -> Tensor:
    return rows - rows @ directions.T @ directions
