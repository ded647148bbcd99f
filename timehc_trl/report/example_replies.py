"""Which replies a report shows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from zlib import crc32

from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.evaluation.scores import reply_forms
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Row, Section, Table
from timehc_trl.store.terminal import cut_middle
from timehc_trl.task.modes import MALFORMED

DEFAULT_REPLIES = 200
_CELL_CHARACTERS = 300


def choose_replies(runs: Sequence[Run], count: int) -> list[tuple[Run, Prediction]]:
    """Up to `count`, spread evenly over runs and, within a run, over sources, modes and outcomes."""
    turns = zip_longest(*([(run, prediction) for prediction in _spread(run, count)] for run in runs))
    return [reply for turn in turns for reply in turn if reply][:count]


def reply_table(replies: Sequence[tuple[Run, Prediction]]) -> Table:
    """One reply of each mode for each run."""
    firsts: dict[Run, dict[str, Prediction]] = defaultdict(dict)
    for run, prediction in replies:
        firsts[run].setdefault(prediction.mode or MALFORMED, prediction)
    sections = [
        Section(run.name, [_row(form, by_form[form]) for form in reply_forms(by_form) if form in by_form])
        for run, by_form in firsts.items()
    ]
    return Table("replies", "A reply in each mode", "Mode", ["Question", "Reply", "Outcome"], sections)


def _row(form: str, prediction: Prediction) -> Row:
    texts = [cut_middle(text, _CELL_CHARACTERS) for text in (prediction.example.question, prediction.reply)]
    return Row(form, [*texts, prediction.outcome.replace("_", " ")])


def _spread(run: Run, count: int) -> list[Prediction]:
    # Ordered by a hash of the id, so that the choice is arbitrary, yet runs tend to show the same questions.
    kinds = defaultdict(list)
    for prediction in sorted(
        run.scorer.predictions, key=lambda prediction: crc32(prediction.id.encode(errors="replace"))
    ):
        kinds[prediction.example.source, prediction.mode, prediction.outcome].append(prediction)
    turns = zip_longest(*(kind[:count] for kind in kinds.values()))
    return [prediction for turn in turns for prediction in turn if prediction][:count]
