"""Everything that is decided before an evaluation generates. Planning writes nothing and loads no weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from timehc_trl.errors import InputError
from timehc_trl.evaluation.controls import Control
from timehc_trl.evaluation.predictions import Question, RunSettings
from timehc_trl.evaluation.prompting import Prompting, ReplyOptions
from timehc_trl.evaluation.selection import Item, even_sample, fingerprint
from timehc_trl.evaluation.subject import Subject
from timehc_trl.store.provenance import value_fingerprint
from timehc_trl.task.example import Example
from timehc_trl.task.judging import JUDGE_VERSION


@dataclass(frozen=True)
class Selection:
    """The part of the data that a run asks about, whichever model it asks."""

    dataset_name: str
    limit: int | None
    control: Control | None
    items: list[Item]
    shown: dict[str, Example]
    """By id, what the model is shown."""
    without_twin: int
    """How many examples were left out because the control cannot change them."""

    @classmethod
    def of(
        cls, dataset_name: str, items: Sequence[Item], limit: int | None, control: Control | None, seed: int
    ) -> "Selection":
        sample = even_sample(items, limit, seed)
        examples = [item.example for item in sample]
        shown = control.apply(examples, seed) if control else {example.id: example for example in examples}
        if control and not shown:
            raise InputError(f"the control {control.name} changes nothing, since every example lacks {control.needs}")
        kept = [item for item in sample if item.example.id in shown]
        return cls(dataset_name, limit, control, kept, shown, len(sample) - len(kept))


@dataclass(frozen=True)
class EvaluationPlan:
    subject: Subject
    prompting: Prompting
    settings: RunSettings
    questions: dict[str, Question]

    @classmethod
    def of(cls, subject: Subject, selection: Selection, options: ReplyOptions) -> "EvaluationPlan":
        # After the sample is drawn, so that a service gets the same questions of each source as a local model.
        examples, withheld = subject.may_be_shown([item.example for item in selection.items])
        seen = subject.has_seen(examples)
        items = [item for item in selection.items if item.example.id in seen]
        shown = [selection.shown[example.id] for example in examples]
        questions = {
            example.id: Question(example, split, seen[example.id], _if_relabelled(twin, example))
            for (example, split), twin in zip(items, shown, strict=True)
        }
        prompting, control = Prompting.of(options, subject, shown), selection.control
        settings = RunSettings(
            **subject.identity,
            **asdict(prompting.sampling),
            paradigm=prompting.prompter.paradigm.name,
            system_prompt=prompting.prompter.system_prompt,
            chat_template_kwargs=prompting.prompter.chat_template_kwargs,
            number_lines=prompting.prompter.number_lines,
            modes=prompting.prompter.stored_modes,
            mode=options.mode,
            votes=options.votes,
            waits=options.waits,
            answer_tokens=prompting.answer_tokens,
            control=control.name if control else None,
            control_code=control.code if control else None,
            dataset_name=selection.dataset_name,
            limit=selection.limit,
            examples=len(items),
            examples_fingerprint=fingerprint(items),
            prompts_fingerprint=value_fingerprint({ask.id: ask.messages[-1] for ask in prompting.requests}),
            withheld=withheld,
            judge_version=JUDGE_VERSION,
        )
        return cls(subject, prompting, settings, questions)

    def check_backend(self) -> None:
        """The refusals that a start leaves to the sampler: a missing key or library, or a prompt that does not fit."""
        with self.subject.sampler():
            if self.subject.codec:
                self.subject.codec.prepare(self.prompting.requests, self.prompting.sampling)


def _if_relabelled(twin: Example, example: Example) -> Example | None:
    return twin if (twin.answer, twin.choices) != (example.answer, example.choices) else None
