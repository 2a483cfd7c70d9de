"""The sizes of a batch's tensors, and the fixed shapes that a compiled training step uses.

Each shape costs a compilation and a CUDA graph, so there are only a few. Filler is added to a batch until it
has the cheapest fixed shape that is large enough.
"""

from typing import Any, NamedTuple

import numpy as np

MOST_SHAPES = 16
_ALIGNMENT = 8  # elements; a GPU's fast kernels want lengths that are multiples of it


class Shape(NamedTuple):
    """The sizes of a batch. Each field is an integer, or an array of them for many batches at once."""

    # Maxima over the examples
    longest_document: Any
    longest_sentence: Any  # or question
    longest_question: Any
    longest_answer: Any
    most_sentences: Any
    # Totals over the examples
    examples: Any
    sentences: Any
    question_words: Any
    document_words: Any
    answer_words: Any
    paired_words: Any  # question words × sentences, for eq. 7
    edges: Any
    groups: Any  # paragraph and entity nodes

    @classmethod
    def of_example(cls, lengths: np.ndarray, answer: int, edges: int, groups: int) -> "Shape":
        """The shape of one example. `lengths` counts the words of the question, then of each sentence."""
        question, document, sentences = lengths[0], lengths[1:].sum(), len(lengths) - 1
        totals = 1, sentences, question, document, answer, question * sentences, edges, groups
        return cls(document, lengths.max(), question, answer, sentences, *totals)

    @classmethod
    def of_batch(cls, sizes: np.ndarray) -> "Shape":
        """The shape of a batch, from the shapes of its examples, [example, measure]."""
        maxima, totals = np.split(sizes, [cls._fields.index("examples")], axis=1)
        return cls(*maxima.max(axis=0).tolist(), *totals.sum(axis=0).tolist())

    def rounded_up(self) -> "Shape":
        """This shape rounded up to the alignment, with one more sentence for filler edges to attach to."""
        aligned = Shape(*(-(-size // _ALIGNMENT) * _ALIGNMENT for size in self))
        sentences, most = self.sentences + 1, self.most_sentences + 1
        return aligned._replace(examples=self.examples, sentences=sentences, most_sentences=most)

    def cost(self) -> Any:
        """A rough cost of a step, in units of one encoded word. Padding is cheap: only attention sees it."""
        cells = self.sentences * self.longest_sentence + self.examples * self.longest_document
        pointed = self.answer_words * self.longest_document
        words = self.question_words + self.document_words + self.sentences + 1.5 * self.answer_words
        return words + self.paired_words / 6 + cells / 16 + self.edges / 100 + pointed / 1_000


class FixedShapes:
    def __init__(self, sizes: np.ndarray, batches: list[np.ndarray]) -> None:
        """Chooses shapes that fit all of `batches` with little filler, and one that fits any single example.

        The batches start as one group. The group whose split saves most is split, until there are enough.
        """
        groups = [np.array([Shape.of_batch(sizes[batch]).rounded_up() for batch in batches])]
        cuts = [_best_cut(groups[0])]
        while len(groups) < MOST_SHAPES - 1 and max(saving for saving, _ in cuts) > 0:
            best = int(np.argmax([saving for saving, _ in cuts]))
            groups[best : best + 1] = halves = cuts[best][1]
            cuts[best : best + 1] = map(_best_cut, halves)
        shapes = [*(group.max(axis=0) for group in groups), Shape(*sizes.max(axis=0)).rounded_up()]
        self.table = np.array(sorted(shapes, key=lambda shape: Shape(*shape).cost()))  # [shape, measure]

    def cheapest_for(self, sizes: np.ndarray) -> Shape | None:
        """The cheapest fixed shape that is large enough for a batch of these examples, or None."""
        found = self.table[(self.table >= Shape.of_batch(sizes).rounded_up()).all(axis=1)]
        return Shape(*found[0].tolist()) if len(found) else None


def _best_cut(group: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """Splits a group of shapes at the best threshold on one measure. Returns the saving and both parts."""

    def costs(shapes: np.ndarray) -> np.ndarray:
        """For each k, the total cost if the first k of `shapes` share one fixed shape."""
        return Shape(*np.maximum.accumulate(shapes).T).cost() * np.arange(1, len(shapes) + 1)

    best: tuple[float, list[np.ndarray]] = (0, [])
    if len(group) < 2:
        return best
    for measure in group.T:
        ordered = group[measure.argsort(kind="stable")]
        before, after = costs(ordered), costs(ordered[::-1])[::-1]
        savings = before[-1] - before[:-1] - after[1:]
        if savings.max() > best[0] + 1:
            best = savings.max(), np.split(ordered, [savings.argmax() + 1])
    return best
