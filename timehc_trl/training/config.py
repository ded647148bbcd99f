"""GRPO's settings. The defaults are the paper's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from trl import GRPOConfig

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_keywords
from timehc_trl.task.paradigms import get_paradigm
from timehc_trl.task.plug_ins import find_plug_in, plug_in_name
from timehc_trl.task.rewards import TEMPORAL_ALPHA, TEMPORAL_MU
from timehc_trl.task.twins import TWINS, Twin
from timehc_trl.training.run_config import RunConfig, launched_processes, new_default

if TYPE_CHECKING:
    from timehc_trl.training.grpo.advantages import TemporalRule

    TwinSetting = str | Twin
    RuleSetting = str | TemporalRule
    DerivedCount = Any  # None only until `__post_init__`.
else:
    TwinSetting = RuleSetting = str
    DerivedCount = int | None

PAPER_PROMPTS_PER_STEP = 8
TEMPORAL_MODES = ("reward", "discount", "disagree")
# TRL would find these wrong only at the first step.
_KEYWORDS = {
    "scale_rewards": "group batch none",
    "multi_objective_aggregation": "sum_then_normalize normalize_then_sum",
    "loss_type": "grpo dr_grpo dapo bnpo cispo sapo luspo vespo",
    "importance_sampling_level": "token sequence",
}
_VLLM_KEYWORDS = {
    "vllm_mode": "colocate server",
    "vllm_importance_sampling_mode": "token_truncate token_mask sequence_truncate sequence_mask",
}

_default = partial(new_default, GRPOConfig)


@dataclass
class TimeHCConfig(RunConfig, GRPOConfig):
    """A `GRPOConfig` with the method's fields, which counts a batch in prompts."""

    paradigm: str = field(default="timehc", metadata={"help": "system1, system2, hc or timehc."})
    prompts_per_step: int | None = field(
        default=None,
        metadata={"help": "Questions in an optimizer step, over all processes: 8 unless you set the accumulation."},
    )
    max_prompt_length: int = field(
        default=1536, metadata={"help": "A longer prompt, chat template included, is dropped and counted."}
    )
    temporal_alpha: float = field(default=TEMPORAL_ALPHA, metadata={"help": "The bonus for a correct ordered reply."})
    temporal_mu: float = field(
        default=TEMPORAL_MU, metadata={"help": "The bonus is paid if ordered accuracy exceeds mu times the twin's."}
    )
    temporal_mode: RuleSetting = field(
        default="reward", metadata={"help": "reward (the paper's), discount, disagree, or module:function."}
    )
    twin: TwinSetting = field(
        default="shuffled", metadata={"help": "shuffled (the paper's), reversed, or module:function."}
    )
    twins: str = field(
        default="always",
        metadata={"help": "always, or deferred: sample a twin only once its story's replies show that it can matter."},
    )
    mode_choice: str = field(
        default="sampled",
        metadata={
            "help": "sampled (the paper's), or trained: start replies in every mode, and train the choice apart."
        },
    )
    token_price: float = field(
        default=0.0002, metadata={"help": "What a trained choice charges for a token, in reward."}
    )
    choice_weight: float = field(
        default=1.0, metadata={"help": "The weight of a trained choice's loss, beside the replies'."}
    )
    share_prompt: bool = field(
        default=True, metadata={"help": "Read each prompt once per group. The update is the same."}
    )

    per_device_train_batch_size: DerivedCount = field(
        default=None, metadata={"help": "Replies in a forward pass on one device. By default one group, if it can."}
    )
    gradient_accumulation_steps: DerivedCount = field(default=None, metadata={"help": "Derived from prompts_per_step."})

    # From the paper.
    learning_rate: float = _default("learning_rate", 3e-7)
    beta: float = _default("beta", 0.001)
    max_completion_length: int = _default("max_completion_length", 2048)
    loss_type: str = _default("loss_type", "grpo")
    use_bias_correction_kl: bool = _default("use_bias_correction_kl", False)
    eval_strategy: str = _default("eval_strategy", "steps")
    eval_steps: float | None = _default("eval_steps", 25)
    # Ours, where the paper is silent.
    num_train_epochs: float = _default("num_train_epochs", 1.0)
    lr_scheduler_type: str = _default("lr_scheduler_type", "constant_with_warmup")
    metric_for_best_model: str | None = _default("metric_for_best_model", "accuracy")
    # With dropout, the policy that is scored is neither the one that sampled nor, at the start, the reference.
    disable_dropout: bool = _default("disable_dropout", True)
    # TRL's sequence-level correction shrinks the gradients of long replies, which would favour the short modes.
    vllm_importance_sampling_mode: str = _default("vllm_importance_sampling_mode", "token_truncate")

    @property
    def twin_function(self) -> Twin:
        return find_plug_in("twin", self.twin, TWINS)

    @property
    def reuses_replies(self) -> bool:
        """Whether replies train after the weights that sampled them have changed. If not, no ratio differs from 1."""
        return self.gradient_accumulation_steps % (self.steps_per_generation * self.num_iterations) != 0

    def stored_plug_ins(self) -> dict[str, Any]:
        names = {"twin": plug_in_name(self.twin), "temporal_mode": plug_in_name(self.temporal_mode)}
        return super().stored_plug_ins() | names

    def __post_init__(self) -> None:
        self.paradigm = get_paradigm(self.paradigm, "grpo").name
        check_keywords(self, {"twins": "always deferred", "mode_choice": "sampled trained"})
        self._check_plug_ins()
        self.check_ranges()
        if not self.temperature > 0:
            raise InputError(f"temperature is {self.temperature}; GRPO needs varied replies, so it must be above 0")
        self.prompts_per_step, self.per_device_train_batch_size, self.gradient_accumulation_steps = derive_batch(
            self.prompts_per_step,
            self.num_generations,
            self.per_device_train_batch_size,
            self.gradient_accumulation_steps,
            launched_processes(),
        )
        # Validation draws one greedy reply, so any batch size suits it.
        self.num_generations_eval: int = self.num_generations_eval or 1
        # The table of completions holds the user's stories.
        if self.log_completions_hub_repo and self.hub_private_repo is None:
            self.hub_private_repo: bool | None = True
        super().__post_init__()
        check_keywords(self, _KEYWORDS)
        if self.use_vllm:
            check_keywords(self, _VLLM_KEYWORDS)
            self._size_vllm()

    def _check_plug_ins(self) -> None:
        for name, built_in in (("twin", TWINS), ("temporal_mode", dict.fromkeys(TEMPORAL_MODES))):
            find_plug_in(name, value := getattr(self, name), built_in)
            setattr(self, name, plug_in_name(value, built_in) if isinstance(value, str) else value)
        if self.paradigm == "timehc" and self.temporal_mode != "reward" and self.twins == "deferred":
            raise InputError("twins is deferred, which knows only where temporal_mode reward needs one; use always")

    def _size_vllm(self) -> None:
        """Left alone, vLLM reserves the model's whole context: a million tokens for the paper's backbone."""
        needed = self.max_prompt_length + self.max_completion_length
        self.vllm_max_model_length: int = self.vllm_max_model_length or needed
        if self.vllm_mode == "colocate" and self.vllm_max_model_length < needed:
            raise InputError(
                f"vllm_max_model_length is {self.vllm_max_model_length}, "
                f"but max_prompt_length + max_completion_length is {needed}"
            )


def derive_batch(
    prompts_per_step: int | None, num_generations: int, per_device: int | None, accumulation: int | None, processes: int
) -> tuple[int, int, int]:
    """The prompts of a step, the replies in a pass and the passes in a step, from those of them that were given."""
    if prompts_per_step is None and accumulation is not None:
        replies = (per_device or num_generations) * accumulation * processes
        if replies % num_generations:
            raise InputError(f"a step of {replies} replies is no whole number of groups of {num_generations}")
        prompts_per_step = replies // num_generations
    prompts_per_step = prompts_per_step or PAPER_PROMPTS_PER_STEP
    replies = prompts_per_step * num_generations
    step = f"prompts_per_step {prompts_per_step} × num_generations {num_generations} = {replies} replies a step"
    if replies % processes:
        multiple = math.lcm(processes, num_generations) // num_generations
        raise InputError(f"{step}, which {processes} processes cannot share; use a multiple of {multiple} prompts")
    share = replies // processes
    sizes = [size for size in range(1, share + 1) if share % size == 0]
    if per_device is None:
        up_to_a_group = max(size for size in sizes if size <= num_generations)
        per_device = max(1, share // accumulation) if accumulation else up_to_a_group
    if per_device not in sizes:
        raise InputError(
            f"{step}, {share} for each process, which per_device_train_batch_size {per_device} does not divide; "
            f"it can be {', '.join(map(str, sizes))}"
        )
    if accumulation not in (None, share // per_device):
        raise InputError(
            f"{step}, which makes gradient_accumulation_steps {share // per_device}, not {accumulation}; "
            "leave it out, and it is derived"
        )
    return prompts_per_step, per_device, share // per_device


def refuse_removed_settings(settings: Mapping[str, Any]) -> None:
    """For the settings of a stored run that is to be resumed."""
    rounds, rule = settings.get("sampling_rounds", 1), settings.get("temporal_mode")
    if rounds > 1 or (rule == "advantage" and settings.get("paradigm") == "timehc"):
        used = f"sampling_rounds {rounds}" if rounds > 1 else "temporal_mode advantage"
        raise InputError(
            f"the run used {used}, which has been removed, so it cannot be resumed. To train on from its weights, "
            "start a new run with its checkpoint as model_name_or_path"
        )
