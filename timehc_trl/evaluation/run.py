"""Evaluate a model: choose the examples, generate, judge each reply as it arrives, and score the run."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.evaluation.controls import Control
from timehc_trl.evaluation.plan import EvaluationPlan, Selection
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.evaluation.prompting import ReplyOptions
from timehc_trl.evaluation.run_folder import Evaluation, RunFolder, open_run, refuse_other_sampler
from timehc_trl.evaluation.selection import load_items, source_name
from timehc_trl.evaluation.subject import Subject
from timehc_trl.sampling.sampler import Completion, Failure, Request, Sampler, SamplingSettings
from timehc_trl.sampling.service_terms import describe_withheld
from timehc_trl.store.terminal import one_line
from timehc_trl.task.modes import Mode
from timehc_trl.task.twins import Twin

logger = logging.getLogger(__name__)


def evaluate_model(
    model: Any,
    examples: DataSource,
    output_dir: str | Path | None = None,
    *,
    tokenizer: Any = None,
    split: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    paradigm: str | None = None,
    system_prompt: str | None = None,
    modes: Sequence[str | Mode] | None = None,
    mode: str | None = None,
    control: str | Twin | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    number_lines: bool | None = None,
    votes: int = 1,
    waits: int = 0,
    answer_tokens: int | None = None,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float = SamplingSettings.top_p,
    top_k: int = SamplingSettings.top_k,
    seed: int = SamplingSettings.seed,
    progress: bool = True,
    **model_options: Any,
) -> Evaluation:
    """Score a model on examples. The keywords are the flags of `timehc eval`.

    `model` is a folder or Hub id (with `model_options` such as `backend` and `base_url`), a loaded model with its
    `tokenizer`, or a `Sampler`. `examples` is anything that `load_examples` reads. With an `output_dir`, rows go to
    disk as they finish, and calling again resumes. Decoding is greedy, unless there are `votes`.
    """
    options = ReplyOptions(
        paradigm=paradigm,
        system_prompt=system_prompt,
        modes=modes,
        mode=mode,
        chat_template_kwargs=chat_template_kwargs,
        number_lines=number_lines,
        votes=votes,
        waits=waits,
        answer_tokens=answer_tokens,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_p=top_p,
        top_k=top_k,
        seed=seed,
    )
    found = None if control is None else Control.find(control)
    selection = Selection.of(source_name(examples), load_items(examples, split, columns), limit, found, seed)
    return evaluate(Subject.of(model, tokenizer, model_options), selection, options, output_dir, progress)


def evaluate(
    subject: Subject, selection: Selection, options: ReplyOptions, output_dir: str | Path | None, progress: bool = True
) -> Evaluation:
    plan = EvaluationPlan.of(subject, selection, options)
    if selection.control and selection.without_twin:
        total = len(selection.items) + selection.without_twin
        message = "Leaving out %d of %d examples, which lack %s."
        logger.warning(message, selection.without_twin, total, selection.control.needs)
    if plan.settings.withheld:
        logger.warning(describe_withheld(plan.settings.withheld))

    with nullcontext() if output_dir is None else open_run(output_dir, plan.settings, plan.questions) as folder:
        run = _Run(plan, folder)
        if pending := [request for request in plan.prompting.requests if request.id not in run.predictions]:
            with subject.sampler() as sampler:
                # All the prompts, so that a resumed run has the window of an unbroken one.
                sampler.prepare(plan.prompting.requests, plan.prompting.sampling)
                try:
                    run.generate(sampler, pending, progress)
                except InputError:  # A service stopped the run. The rows so far keep a summary, marked incomplete.
                    if run.predictions:
                        run.finish()
                    raise
        return run.finish()


class _Run:
    """A run's rows so far, and their copy on disk."""

    def __init__(self, plan: EvaluationPlan, folder: RunFolder | None) -> None:
        self._plan = plan
        self._settings = folder.settings if folder else plan.settings
        self._folder = folder
        self._failures: dict[str, str] = {}
        self.predictions = {prediction.id: prediction for prediction in folder.finished} if folder else {}

    def generate(self, sampler: Sampler, requests: list[Request], progress: bool) -> None:
        if self._folder:
            self._folder.write_settings(self._settings)
            self._folder.remove_summary()
        correct = sum(prediction.correct for prediction in self.predictions.values())
        done, total, name = len(self.predictions), self._settings.examples, self._settings.paradigm
        with tqdm(desc=name, total=total, initial=done, unit="example", disable=not progress) as bar:
            for index, result in self._plan.prompting.replies(sampler, requests):
                if isinstance(result, Failure):
                    self._failures[requests[index].id] = result.message
                else:
                    self._record_sampler(sampler.describe())
                    correct += self._add(requests[index].id, result).correct
                failed = f", {len(self._failures)} failed" if self._failures else ""
                bar.set_postfix_str(f"{correct} of {len(self.predictions)} correct{failed}", refresh=False)
                bar.update()

    def finish(self) -> Evaluation:
        first_failure = one_line(next(iter(self._failures.values()), "")) or "none"
        if not self.predictions:
            raise InputError(f"no request was answered. The first error: {first_failure}")
        if self._failures:
            message = "%d of %d examples got no reply and are not scored; run again to retry them. The first error: %s"
            logger.warning(message, len(self._failures), self._settings.examples, first_failure)
        in_order = [self.predictions[name] for name in self._plan.questions if name in self.predictions]
        evaluation = Evaluation.of(self._settings, in_order, self._failures)
        if self._folder:
            self._folder.write_summary(evaluation)
        if evaluation.cut_off_advice:
            logger.warning(evaluation.cut_off_advice)
        return evaluation

    def _record_sampler(self, used: dict[str, Any]) -> None:
        """A service shows who answers, and what it refuses, only by answering. So this is checked with every row."""
        if used not in self._settings.sampler:
            refuse_other_sampler(self._settings, used, self._folder.path if self._folder else "this evaluation")
            self._settings = replace(self._settings, sampler=[*self._settings.sampler, used])
            if self._folder:
                self._folder.write_settings(self._settings)

    def _add(self, example_id: str, completions: list[Completion]) -> Prediction:
        prediction = Prediction.of(completions, self._plan.questions[example_id], self._settings)
        self.predictions[example_id] = prediction
        if self._folder:
            self._folder.append(prediction)
        return prediction
