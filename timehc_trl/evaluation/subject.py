"""The model that is evaluated or asked: a name, a loaded model or a sampler, with what it was taught."""

import heapq
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from timehc_trl.data.identity import story_fingerprint
from timehc_trl.errors import InputError
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, Checkpoint, HubUnreachable
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Request, Sampler
from timehc_trl.sampling.service_terms import withhold
from timehc_trl.sampling.teaching import Teaching, noted_teaching, stored_teaching
from timehc_trl.store.names import is_hub_id
from timehc_trl.store.run_record import knows_all_stories, taught_reply_tokens, trained_stories
from timehc_trl.task.example import Example
from timehc_trl.task.modes import Mode
from timehc_trl.task.prompts import Prompter

logger = logging.getLogger(__name__)

DEFAULT_PARADIGM = "timehc"
"""The prompt of a model that is known not to have been trained here."""

# Tokenising every prompt twice would slow a start. The longest in tokens is all but surely among the longest in bytes.
_PROMPTS_MEASURED = 256


@dataclass(frozen=True, kw_only=True)
class Subject:
    identity: dict[str, Any]
    """The fields of `RunSettings` that say which model this is."""
    make_sampler: Callable[[], Sampler]
    owns_sampler: bool = True
    can_continue: bool = True
    settings: ModelSettings | None = None
    """Of a model that was given by name."""
    make_codec: Callable[[], ChatCodec] | None = None
    """None where the tokenizer is not at hand."""
    teaching: Teaching | None = None
    unknown_prompt: str = ""
    """Why it cannot be known whether the model has a prompt of its own, or ""."""

    @classmethod
    def of(cls, model: Any, tokenizer: Any, options: Mapping[str, Any], starts_quickly: bool = False) -> "Subject":
        if unknown := options.keys() - {declared.name for declared in fields(ModelSettings)[1:]}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if isinstance(model, str | os.PathLike):
            if tokenizer is not None:
                raise InputError("tokenizer goes with a loaded model; a checkpoint brings its own")
            return cls.named(ModelSettings(os.path.expanduser(model), **options), starts_quickly)  # noqa: PTH111
        is_sampler = hasattr(model, "can_continue")
        if unusable := options.keys() - (set() if is_sampler else {"batch_size"}):
            raise InputError(f"{min(unusable)} applies only to a model that is given by name")
        if is_sampler:
            identity = {"model_name_or_path": type(model).__name__, "backend": "custom"}
            return cls(
                identity=identity, make_sampler=lambda: model, owns_sampler=False, can_continue=model.can_continue
            )
        return cls._loaded(model, tokenizer, ModelSettings("loaded", **options).batch_size)

    @classmethod
    def named(cls, model: ModelSettings, starts_quickly: bool = False) -> "Subject":
        """`starts_quickly` is for single questions, which transformers answers before vLLM would have started."""
        if model.is_served:
            return cls._served(model.with_backend())
        checkpoint = Checkpoint.find(model.model_name_or_path, model.model_revision, model.trust_remote_code)
        if not model.backend and (starts_quickly or checkpoint.quantization):
            model = replace(model, backend="transformers")
        model = model.with_backend()
        return cls(
            identity=model.identity() | {"model_fingerprint": checkpoint.fingerprint()},
            make_sampler=lambda: load_sampler(model),
            settings=model,
            make_codec=lambda: ChatCodec.of(checkpoint),
        )._taught_as(model.model_name_or_path, model.model_revision)

    @classmethod
    def _served(cls, model: ModelSettings) -> "Subject":
        """A service's name for a model is not looked up on the Hub, but `vllm serve FOLDER` uses the folder's."""
        name, identity = model.model_name_or_path, model.identity()
        subject = cls(identity=identity, make_sampler=lambda: load_sampler(model), can_continue=False, settings=model)
        if any(os.path.isfile(Path(name, file)) for file in ("config.json", ADAPTER_CONFIG)):  # noqa: PTH113
            subject = replace(subject, identity=identity | {"model_fingerprint": Checkpoint.find(name).fingerprint()})
        else:
            subject = replace(subject, unknown_prompt=f"a service does not say which prompt {name} was taught")
        return subject._taught_as(name) if os.path.isdir(name) else subject  # noqa: PTH112

    @classmethod
    def _loaded(cls, model: Any, tokenizer: Any, batch_size: int) -> "Subject":
        from accelerate.utils import is_peft_model

        from timehc_trl.sampling.transformers_sampler import TransformersSampler, weights_fingerprint

        if not hasattr(model, "generation_config"):
            raise InputError(f"model must be a name, a loaded language model or a Sampler, not {type(model).__name__}")
        if tokenizer is None:
            raise InputError("a loaded model needs its tokenizer: pass tokenizer=")
        name = model.name_or_path
        subject = cls(
            identity={
                "model_name_or_path": name or type(model).__name__,
                "backend": "transformers",
                "dtype": str(model.dtype).removeprefix("torch."),
                "model_fingerprint": weights_fingerprint(model),
            },
            make_sampler=lambda: TransformersSampler(model, tokenizer, batch_size),
            make_codec=lambda: ChatCodec(tokenizer, model.config),
            teaching=noted_teaching(model),
        )
        if subject.teaching or not name:
            return subject
        if is_peft_model(model):
            return replace(subject, unknown_prompt="a loaded adapter does not say which folder it came from")
        if not (os.path.isdir(name) or is_hub_id(name)):  # noqa: PTH112
            return replace(subject, unknown_prompt=f"the model's folder {name}, which held its prompt, is gone")
        return subject._taught_as(name)

    def _taught_as(self, name: str, revision: str | None = None) -> "Subject":
        try:
            return replace(self, teaching=stored_teaching(name, revision))
        except HubUnreachable as error:
            return replace(self, unknown_prompt=str(error))

    @contextmanager
    def sampler(self) -> Iterator[Sampler]:
        """Its weights load in its `prepare`. One that the caller gave stays open."""
        sampler = self.make_sampler()
        with closing(sampler) if self.owns_sampler else nullcontext():
            yield sampler

    def prompter(self, paradigm: str | None, system_prompt: str | None, modes: Sequence[Mode]) -> Prompter:
        """What was asked for; failing that, what the model was trained with; failing that, the default."""
        if self.teaching is None:
            if paradigm is None and self.unknown_prompt:
                raise InputError(f"{self.unknown_prompt}; say how to prompt it, as with --paradigm {DEFAULT_PARADIGM}")
            return Prompter.named(paradigm or DEFAULT_PARADIGM, system_prompt, modes)
        own = self.teaching.prompter
        if paradigm in (None, own.paradigm.name) and not modes:
            chosen = own if system_prompt is None else replace(own, system_prompt=system_prompt)
        else:
            chosen = Prompter.named(paradigm or own.paradigm.name, system_prompt, modes)
        if chosen.system_prompt != own.system_prompt:
            logger.warning("The model was trained with another prompt (%s) than it is given now.", own.paradigm.name)
        return replace(chosen, chat_template_kwargs=own.chat_template_kwargs, number_lines=own.number_lines)

    def may_be_shown(self, examples: Sequence[Example]) -> tuple[list[Example], dict[str, int]]:
        """The examples that it may be sent, and by source how many it may not."""
        return withhold(examples, self.settings) if self.settings else (list(examples), {})

    @cached_property
    def codec(self) -> ChatCodec | None:
        return self.make_codec() if self.make_codec else None

    def room_after(self, requests: Sequence[Request]) -> int | None:
        """The tokens that the model's context leaves after the longest prompt, if that is known."""
        if not (requests and self.codec and self.codec.context):
            return None
        longest = heapq.nlargest(_PROMPTS_MEASURED, requests, key=_size)
        return self.codec.context - max(len(prompt.ids) for prompt in self.codec.prompts(longest))

    @property
    def taught_reply_tokens(self) -> int | None:
        return taught_reply_tokens(self.teaching.record) if self.teaching and self.teaching.record else None

    def has_seen(self, examples: Sequence[Example]) -> dict[str, bool | None]:
        """By id, whether the model or one that it started from was trained on the story. None is unknown."""
        record = self.teaching.record if self.teaching else None
        trained = trained_stories(record) if record else frozenset()
        otherwise = False if record and knows_all_stories(record) else None
        return {
            example.id: True if example.story and story_fingerprint(example.story) in trained else otherwise
            for example in examples
        }


def _size(request: Request) -> tuple[int, str]:
    return len(request.messages[-1]["content"].encode(errors="replace")), request.id
