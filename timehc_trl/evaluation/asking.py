"""Ask a model about stories that have no label, prompting it as it was taught."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from tqdm.auto import tqdm

from timehc_trl.data.loading import DataSource, load_examples
from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import elect, judge_all
from timehc_trl.evaluation.prompting import Prompting, ReplyOptions
from timehc_trl.evaluation.selection import load_items
from timehc_trl.evaluation.subject import Subject
from timehc_trl.sampling.sampler import Failure, Result, Sampler
from timehc_trl.sampling.service_terms import describe_withheld
from timehc_trl.task.example import Example
from timehc_trl.task.replies import parse_reply, split_own_reasoning
from timehc_trl.task.twins import shuffled_twin

logger = logging.getLogger(__name__)

NOT_ASKED = "not asked"


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a model said to one question."""

    answer: str | None = None
    """The choice that it named or, without choices, its own words. None if it gave no answer."""
    mode: str | None = None
    """None for a reply that is in none of the modes."""
    reasoning: str = ""
    reply: str = ""
    """All that it wrote."""
    cut_off: bool = False
    """Whether the token limit ended the reply before an answer."""
    error: str = ""
    """Why there is no reply, or ""."""
    example: Example
    """The question, as it was read."""
    twin: "Answer | None" = None
    """Its answer for the shuffled story, if that was asked for and the story has an order."""


def ask(
    model: Any,
    story: str | Sequence[str],
    question: str,
    choices: Sequence[str] = (),
    *,
    tokenizer: Any = None,
    twin: bool = False,
    several_answers: bool = False,
    **options: Any,
) -> Answer:
    """Ask one question. `model` and the keywords are those of `evaluate_model`.

    `twin` asks about the shuffled story too. `several_answers` asks for all that apply.
    """
    example = read_question(story, question, choices, several_answers)
    subject, reply_options = _subject_and_options(model, tokenizer, options, starts_quickly=True)
    with subject.sampler() as sampler:
        return Asker(subject, sampler, reply_options, twin).one(example)


def ask_all(
    model: Any,
    questions: DataSource,
    *,
    tokenizer: Any = None,
    split: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    twin: bool = False,
    several_answers: bool = False,
    progress: bool = True,
    **options: Any,
) -> list[Answer]:
    """As `ask`, for anything that `load_examples` reads, in its order. No labels are needed, and none is shown."""
    examples = read_questions(questions, split, columns, several_answers)
    subject, reply_options = _subject_and_options(model, tokenizer, options, starts_quickly=False)
    with subject.sampler() as sampler:
        answers = unanswered(examples) | dict(Asker(subject, sampler, reply_options, twin).each(examples, progress))
    return list(answers.values())


def read_question(story: str | Sequence[str], question: str, choices: Sequence[str], several_answers: bool) -> Example:
    """As a row of a file is read, so that a story is cut into the same events."""
    for name, text in (("story", "".join(story)), ("question", question)):
        if not text.strip():
            raise InputError(f"the {name} is empty")
    row = {
        "story": story if isinstance(story, str) else list(story),
        "question": question,
        "choices": choices if isinstance(choices, str) else list(choices),
    }
    [example] = load_examples([row], labelled=False)
    return replace(example, answer=[]) if several_answers else example


def read_questions(
    source: DataSource, split: str | Sequence[str] | None, columns: Mapping[str, str] | None, several_answers: bool
) -> list[Example]:
    examples = [item.example for item in load_items(source, split, columns, labelled=False)]
    # The prompt asks for a set wherever the label is a list.
    return [replace(row, answer=[]) if several_answers and row.answer == "" else row for row in examples]


def unanswered(examples: Sequence[Example]) -> dict[str, Answer]:
    return {example.id: Answer(example=example, error=NOT_ASKED) for example in examples}


@dataclass(frozen=True)
class Asker:
    """A model that stays loaded from one question to the next."""

    subject: Subject
    sampler: Sampler
    options: ReplyOptions
    with_twins: bool

    def one(self, example: Example) -> Answer:
        [(_, answer)] = self.each([example], progress=False)
        for asked in (answer, answer.twin):
            if asked and asked.error:
                raise InputError(f"the service did not answer. {asked.error}")
        return answer

    def each(self, examples: Sequence[Example], progress: bool) -> Iterator[tuple[str, Answer]]:
        """Each example's id with its answer, as soon as that and its twin's are ready."""
        allowed, withheld = self.subject.may_be_shown(examples)
        if withheld:
            logger.warning(describe_withheld(withheld))
        shown, rows_by_id = self._with_twins(allowed)
        prompting = Prompting.of(self.options, self.subject, shown)
        self.sampler.prepare(prompting.requests, prompting.sampling)
        owners = {row: example_id for example_id, rows in rows_by_id.items() for row in rows}
        answers: dict[int, Answer] = {}
        replies = prompting.replies(self.sampler, prompting.requests)
        for row, result in tqdm(replies, total=len(shown), unit="question", disable=not progress):
            answers[row] = _read(result, shown[row], prompting)
            own, *twin = rows = rows_by_id[owners[row]]
            if all(row in answers for row in rows):
                yield owners[row], replace(answers[own], twin=answers[twin[0]] if twin else None)

    def _with_twins(self, examples: Sequence[Example]) -> tuple[list[Example], dict[str, list[int]]]:
        """All that the model is shown, and where each example and then its twin stand in that."""
        shown: list[Example] = []
        rows_by_id = {}
        for example in examples:
            twin = shuffled_twin(example, self.options.seed) if self.with_twins else None
            versions = [example, replace(twin, id=f"{example.id} (twin)")] if twin else [example]
            rows_by_id[example.id] = list(range(len(shown), len(shown) + len(versions)))
            shown += versions
        return shown, rows_by_id


def _read(result: Result, example: Example, prompting: Prompting) -> Answer:
    if isinstance(result, Failure):
        return Answer(example=example, error=result.message)
    paradigm = prompting.prompter.paradigm
    attempts = judge_all(result, example, paradigm)
    counted = attempts[-1] if prompting.waits else elect(attempts)
    parsed = parse_reply(counted.reply, paradigm.reply_modes, cut_off=counted.finish_reason == "length")
    own_reasoning, rest = split_own_reasoning(counted.reply)
    # The judge's form of an open answer is for comparing: it is in lower case, and may be the gist alone.
    own_words = parsed.answer or rest.rpartition("</think>")[2].strip()
    return Answer(
        answer=counted.answer if example.choices or counted.answer is None else own_words,
        mode=counted.mode,
        reasoning=parsed.reasoning or own_reasoning,
        reply=counted.reply,
        cut_off=counted.outcome == "cut_off",
        example=example,
    )


def _subject_and_options(
    model: Any, tokenizer: Any, options: Mapping[str, Any], starts_quickly: bool
) -> tuple[Subject, ReplyOptions]:
    names = {declared.name for declared in fields(ReplyOptions)}
    reply_options = ReplyOptions(**{name: value for name, value in options.items() if name in names})
    model_options = {name: value for name, value in options.items() if name not in names}
    return Subject.of(model, tokenizer, model_options, starts_quickly), reply_options
