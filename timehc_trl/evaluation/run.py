"""Evaluate a model: choose the examples, generate, judge each reply as it arrives, and score the run."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.evaluation.controls import under_control
from timehc_trl.evaluation.predictions import Prediction, RunSettings
from timehc_trl.evaluation.run_folder import Evaluation, RunFolder, open_run
from timehc_trl.evaluation.selection import Item, even_sample, fingerprint, load_items, source_name
from timehc_trl.evaluation.subject import Subject
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.budget_forcing import CANNOT_WAIT, check_budget, force_budget
from timehc_trl.sampling.sampler import Completion, Failure, Request, Result, Sampler, SamplingSettings
from timehc_trl.task.modes import Mode, find_modes
from timehc_trl.task.paradigms import PARADIGMS, Paradigm
from timehc_trl.task.twins import Twin

logger = logging.getLogger(__name__)

VOTING_TEMPERATURE = 1.0
ANSWER_TOKENS = 64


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
    votes: int = 1,
    waits: int = 0,
    answer_tokens: int | None = None,
    max_new_tokens: int = SamplingSettings.max_new_tokens,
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
    if temperature is None:
        temperature = VOTING_TEMPERATURE if votes > 1 else 0.0
    sampling = SamplingSettings(
        max_new_tokens=max_new_tokens, temperature=temperature, top_p=top_p, top_k=top_k, seed=seed
    )
    if waits and answer_tokens is None:
        answer_tokens = max(min(ANSWER_TOKENS, max_new_tokens // 4), 1)
    _check_scaling(votes, waits, answer_tokens, sampling)

    sample = even_sample(load_items(examples, split, columns), limit, seed)
    control_name, shown = under_control([item.example for item in sample], control, seed)
    items = [item for item in sample if item.example.id in shown]
    if len(items) < len(sample):
        lacking = "a story" if control_name == "no_story" else "a twin (as situations and single events do)"
        if not items:
            raise InputError(f"the control {control_name} changes nothing, since every example lacks {lacking}")
        logger.warning("Leaving out %d of %d examples, which lack %s.", len(sample) - len(items), len(sample), lacking)

    subject = Subject.of(model, tokenizer, model_options)
    prompter = subject.prompter(paradigm, system_prompt, find_modes(modes))
    if chat_template_kwargs is not None:
        prompter = replace(prompter, chat_template_kwargs=dict(chat_template_kwargs))
    if waits:
        _check_can_wait(subject, prompter.paradigm)
    opening = "" if mode is None else _opening(mode, subject, prompter.paradigm, waits)
    settings = RunSettings(
        **subject.identity,
        **asdict(sampling),
        paradigm=prompter.paradigm.name,
        system_prompt=prompter.system_prompt,
        chat_template_kwargs=prompter.chat_template_kwargs,
        modes=prompter.stored_modes,
        mode=mode,
        votes=votes,
        waits=waits,
        answer_tokens=answer_tokens,
        control=control_name,
        dataset_name=source_name(examples),
        limit=limit,
        examples=len(items),
        examples_fingerprint=fingerprint(items),
    )
    requests = [Request.about(example, prompter, n=votes, prefix=opening) for example in shown.values()]

    with ExitStack() as stack:
        folder = None if output_dir is None else stack.enter_context(open_run(output_dir, settings))
        run = _Run(settings, sampling, items, folder)
        if pending := [request for request in requests if request.id not in run.predictions]:
            sampler = subject.open_sampler()
            if subject.owns_sampler:
                stack.callback(sampler.close)
            # All the prompts, so that a resumed run has the window of an unbroken one.
            sampler.prepare(requests, sampling)
            try:
                run.generate(sampler, pending, progress)
            except InputError:  # A service stopped the run. The rows so far keep a summary, marked incomplete.
                if run.predictions:
                    run.finish()
                raise
        return run.finish()


class _Run:
    """A run's rows so far, and their copy on disk."""

    def __init__(
        self, settings: RunSettings, sampling: SamplingSettings, items: list[Item], folder: RunFolder | None
    ) -> None:
        self._settings = replace(settings, sampler=folder.stored.sampler) if folder and folder.stored else settings
        self._sampling = sampling
        self._items = {item.example.id: item for item in items}
        self._folder = folder
        self._failures: dict[str, str] = {}
        self.predictions = {prediction.id: prediction for prediction in folder.finished} if folder else {}

    def generate(self, sampler: Sampler, requests: list[Request], progress: bool) -> None:
        if self._folder:
            self._folder.write_settings(self._settings)
            self._folder.remove_summary()
        correct = sum(prediction.correct for prediction in self.predictions.values())
        done, name = len(self.predictions), self._settings.paradigm
        with tqdm(desc=name, total=len(self._items), initial=done, unit="example", disable=not progress) as bar:
            for index, result in self._results(sampler, requests):
                if isinstance(result, Failure):
                    self._failures[requests[index].id] = result.message
                else:
                    self._record_sampler(sampler)
                    correct += self._add(self._items[requests[index].id], result).correct
                failed = f", {len(self._failures)} failed" if self._failures else ""
                bar.set_postfix_str(f"{correct} of {len(self.predictions)} correct{failed}", refresh=False)
                bar.update()

    def finish(self) -> Evaluation:
        first_failure = next(iter(self._failures.values()), None)
        if not self.predictions:
            raise InputError(f"no request was answered. The first error: {first_failure}")
        if self._failures:
            message = "%d of %d examples got no reply and are not scored; run again to retry them. The first error: %s"
            logger.warning(message, len(self._failures), len(self._items), first_failure)
        in_order = [self.predictions[name] for name in self._items if name in self.predictions]
        evaluation = Evaluation.of(self._settings, in_order, self._failures)
        if self._folder:
            self._folder.write_summary(evaluation)
        return evaluation

    def _results(self, sampler: Sampler, requests: list[Request]) -> Iterator[tuple[int, Result]]:
        if self._settings.waits and self._settings.answer_tokens:
            return force_budget(sampler, requests, self._sampling, self._settings.waits, self._settings.answer_tokens)
        return sampler.sample(requests, self._sampling)

    def _record_sampler(self, sampler: Sampler) -> None:
        """A service shows what it refuses only by answering, so this is checked with every row."""
        used = sampler.describe()
        if used not in self._settings.sampler:
            self._settings = replace(self._settings, sampler=[*self._settings.sampler, used])
            if self._folder:
                self._folder.write_settings(self._settings)

    def _add(self, item: Item, completions: list[Completion]) -> Prediction:
        prediction = Prediction.of(map(astuple, completions), item, self._settings)
        self.predictions[prediction.id] = prediction
        if self._folder:
            self._folder.append(prediction)
        return prediction


def _check_scaling(votes: int, waits: int, answer_tokens: int | None, sampling: SamplingSettings) -> None:
    check_ranges(votes=votes, waits=waits)
    if votes > 1 and waits:
        raise InputError("votes and waits are two experiments; give each its own run")
    if votes > 1 and (sampling.temperature == 0 or sampling.top_k == 1):
        raise InputError(f"greedy decoding would cast the same vote {votes} times; raise the temperature or top_k")
    if answer_tokens is not None:
        if not waits:
            raise InputError("answer_tokens applies only with waits")
        check_budget(waits, answer_tokens, sampling.max_new_tokens)


def _opening(mode: str, subject: Subject, paradigm: Paradigm, waits: int) -> str:
    if not subject.can_continue:
        raise InputError("this backend cannot start a reply, which mode needs; use --backend vllm or transformers")
    if waits:
        raise InputError("waits start every reply in the deliberate mode already; leave out mode")
    if mode not in paradigm.modes:
        raise InputError(f"{paradigm.name} has no mode {mode!r}; it has {', '.join(paradigm.modes) or 'none'}")
    return paradigm.reply_modes[paradigm.modes.index(mode)].opening


def _check_can_wait(subject: Subject, paradigm: Paradigm) -> None:
    if not subject.can_continue:
        raise InputError(CANNOT_WAIT)
    if "deliberate" not in paradigm.modes:
        thinking = ", ".join(name for name, each in PARADIGMS.items() if "deliberate" in each.modes)
        raise InputError(f"{paradigm.name} has no reasoning for waits to extend; use one of {thinking}")
