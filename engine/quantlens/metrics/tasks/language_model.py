"""Language model: logits over the vocabulary, of which the best is the next token."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens.data import Sample
from quantlens.data.decoder import logits_position
from quantlens.data.sample import UNKNOWN
from quantlens.data.token_inputs import token_inputs
from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.tokens import draw_next_tokens
from quantlens.metrics.tasks.base import Label, Outputs, Record, Score, Task, Unreadable, gaussian
from quantlens.metrics.tasks.evidence import Evidence, Output

_LOWEST = -1e4  # Stands for a logit of −inf, which forbids a token.
_MOST_SURPRISE = 80.0  # In nats a token, so that a ruined model's perplexity stays a number.


class TokenTally(NamedTuple):
    same: int
    tokens: int
    divergence: float  # Summed over the tokens.


class LanguageModel(Task):
    name = "language_model"
    slack, spread = 0.0, 3.0  # The share of equal tokens varies much between texts.
    measure = "the same next token"
    score_name = "perplexity"
    ignores_padding = True
    # The two best tokens are often nearly tied, so even a sound export picks another now and then.
    kept_from, lost_below = 90.0, 80.0

    def __init__(self, evidence: Evidence) -> None:
        graph, entry = evidence.graph, evidence.subgraph
        scores = [each for each in evidence.outputs if each.is_real and each.sides]
        if not scores:
            raise Unreadable("no output holds a score for each token")
        inputs = token_inputs(graph, entry)
        position = logits_position(graph, entry, inputs.vocabulary) if inputs else None
        output = next((each for each in scores if each.position == position), scores[0])
        super().__init__(evidence, [output])
        self._width = output.sides[-1]
        self._are_probabilities = output.kind == "SOFTMAX"
        self.reading = f"The best token of each row of {output.describe()} is the next token."
        if inputs and output.position == position:
            has_state = "positions" in inputs.roles.values() and len(inputs.roles) < len(
                entry.inputs
            )
            # One row of scores for a whole text may as well be a recommender's or a classifier's.
            is_token_wise = len(output.shape) == 3 or inputs.ids.size > 1 or has_state
            is_token_wise &= math.prod(output.tensor.shape[:-1]) == inputs.ids.size
            ids = [given[entry.inputs.index(inputs.ids.id)] for given, _ in evidence.examples]
            if is_token_wise and (has_state or not _looks_ahead(ids, output)):
                self.clue = f"{output.describe()} scores every token of the embedding table"

    def read(self, outputs: Outputs) -> list[Array]:
        """The next token after each token of each text."""
        logits = outputs[self.positions[0]]
        return list(
            logits.reshape(len(logits) if logits.ndim > 2 else 1, -1, self._width).argmax(-1)
        )

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        used = self._rows(reference).any(-1)
        if not used.any():
            return super().draw(reference, candidate, given)
        wanted, got = (self._rows(each)[used].argmax(-1) for each in (reference, candidate))
        _, tokens, divergence = self.tally(reference, candidate)
        return draw_next_tokens(wanted, got, divergence / tokens, given)

    def tally(self, reference: Outputs, candidate: Outputs) -> TokenTally:
        used = self._rows(reference).any(-1)
        wanted, got = (self._log_probabilities(each)[used] for each in (reference, candidate))
        same = int((wanted.argmax(-1) == got.argmax(-1)).sum())
        divergence = float((np.exp(wanted) * (wanted - got)).sum(dtype=np.float64))
        return TokenTally(same, len(wanted), max(divergence, 0.0))

    def pool(self, tallies: Sequence[TokenTally]) -> float | None:
        same, tokens, _ = np.sum(tallies, axis=0)
        return float(same / tokens) if tokens else None

    def kl_divergence(self, records: Sequence[Record]) -> float | None:
        tallies = [each.tally for each in records if not each.is_broken]
        tokens = sum(each.tokens for each in tallies)
        return float(sum(each.divergence for each in tallies) / tokens) if tokens else None

    def remarks(self, records: Sequence[Record]) -> list[str]:
        if (divergence := self.kl_divergence(records)) is None:
            return []
        tokens = sum(each.tally.tokens for each in records if not each.is_broken)
        said = (
            f"Over {text.count(tokens, 'token')}, the KL divergence from the float "
            f"model is {text.number(divergence, 3)}"
        )
        if score := self.score(records):
            before, after = text.number(score.reference), text.number(score.other)
            said += f", and perplexity goes from {before} to {after}"
        return [f"{said}."]

    def label_of(self, sample: Sample) -> Label | None:
        """The text labels itself."""
        return sample.tokens.following if sample.tokens else None

    def tally_label(self, outputs: Outputs, label: Label) -> tuple[float, int] | None:
        following, rows = np.ravel(np.asarray(label)), self._log_probabilities(outputs)
        if len(following) != len(rows):
            return None
        known = np.flatnonzero((following != UNKNOWN) & (following < self._width))
        return -float(rows[known, following[known]].sum(dtype=np.float64)), len(known)

    def score(self, records: Sequence[Record]) -> Score | None:
        labelled = [each.labelled for each in records if each.labelled and not each.is_broken]
        sums = np.sum(labelled, axis=0) if labelled else np.zeros((2, 2))
        if not sums[0][1]:
            return None
        before, after = (math.exp(min(total / count, _MOST_SURPRISE)) for total, count in sums)
        return Score(self.score_name, before, after)

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        """Its square is twice the KL divergence, where that is small."""
        wanted = self._log_probabilities(reference)
        shares, change = np.exp(wanted), self._log_probabilities(candidate) - wanted
        change -= (shares * change).sum(-1, keepdims=True)
        return [self._weights(reference) * np.sqrt(shares) * change]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        shares = np.exp(self._log_probabilities(reference))
        vector = self._weights(reference) * np.sqrt(shares) * gaussian(random, shares)
        gradient = vector - shares * vector.sum(-1, keepdims=True)
        return {self.positions[0]: gradient / shares if self._are_probabilities else gradient}

    def _rows(self, outputs: Outputs) -> Array:
        return outputs[self.positions[0]].reshape(-1, self._width)

    def _log_probabilities(self, outputs: Outputs) -> Array:
        rows = self._rows(outputs).astype(np.float32)
        rows = np.log(np.maximum(rows, 1e-12)) if self._are_probabilities else rows
        rows = np.maximum(rows - rows.max(-1, keepdims=True), _LOWEST)
        return np.asarray(rows - np.log(np.exp(rows).sum(-1, keepdims=True)))

    def _weights(self, reference: Outputs) -> Array:
        used = self._rows(reference).any(-1, keepdims=True)
        return np.asarray(used / math.sqrt(max(used.sum(), 1)), np.float32)


def _looks_ahead(ids: Sequence[Array], output: Output) -> bool:
    """Whether texts that start alike have other scores for their first token, as in BERT."""
    first: dict[int, Array] = {}
    for tokens, scores in zip(ids, output.examples, strict=True):
        rows = scores.reshape(-1, output.shape[-1])
        if len(rows) == tokens.size > 1:
            earlier = first.setdefault(int(tokens.flat[0]), rows[0])
            if np.abs(earlier - rows[0]).max() > 0.01 * np.ptp(earlier):
                return True
    return False


TASK = LanguageModel
