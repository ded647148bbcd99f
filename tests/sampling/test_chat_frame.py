"""What SFT teaches is what the model's own template would have written, for every template that TRL ships."""

import re
from pathlib import Path

import pytest
import trl
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import PreTrainedTokenizerFast

from tests.tiny import tiny_tokenizer
from timehc_trl import InputError, TimeHCSFTConfig
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.judging import judge
from timehc_trl.training.sft.lessons import fit_lessons

TEMPLATES = {
    file.stem: file.read_text("utf-8") for file in (Path(trl.__file__).parent / "chat_templates").glob("*.jinja")
}
EXAMPLE = Example(id="a", story=["It is in the box."], question="Where?", answer="box", reasoning="It never moved.")
EOS = "<|eos|>"
MARK = re.compile(r"<[|｜][\w▁]+[|｜]>|<\w+\|>|<\|\w+>|<(?:start|end)_of_\w+>|</?(?:user|assistant)>|\[/?INST\]")
# These take a message only as a list of parts, and lose one that is a string.
VISION_ONLY = re.compile(r"(idefics\d|llava_next|smolvlm)(_training)?")
# How each family ends a turn, where that is not the tokenizer's end of sequence.
ENDS = {
    "cohere": "<|END_OF_TURN_TOKEN|>",
    "deepseek": "<｜end▁of▁sentence｜>",
    "gemma4|diffusion_gemma": "<turn|>",
    "gemma": "<end_of_turn>",
    "glm": "<|user|>",
    "gptoss": "<|return|>",
    "inkling": "<|content_model_end_sampling|>",
    "laguna": "</assistant>",
    "llama3": "<|eot_id|>",
    "muse": "<|eot|>",
    "phi3|phi4_mini": "<|end|>",
    "smolvlm": "<end_of_utterance>",
    "mistral": EOS,
    "olmo3": f"{EOS} <|im_end|>",
    "lfm2|nemotron|phi4|qwen|smollm2": "<|im_end|>",
}


@pytest.fixture(scope="module")
def codec_of():
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"eos_token": EOS})
    tokenizer.add_tokens(sorted(set(MARK.findall("".join(TEMPLATES.values())))), special_tokens=True)

    def codec(name):
        tokenizer.chat_template = TEMPLATES[name]
        return ChatCodec(tokenizer)

    return codec


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    args = TimeHCSFTConfig(str(tmp_path_factory.mktemp("run")), use_cpu=True, system_prompt="")

    def teach(codec, paradigm, **switches):
        """The prompt, what is taught after it, and the judge's verdict on a model that writes just that."""
        args.paradigm, args.chat_template_kwargs = paradigm, switches
        (lesson,) = fit_lessons([EXAMPLE], codec, args).lessons
        (prompt,) = codec.prompts([Request.about(EXAMPLE, args.prompter)])
        reply = codec.decode(prompt, lesson.reply_ids[0])
        assert (list(lesson.prompt_ids), reply.finish_reason) == (list(prompt.ids), "stop")
        assert codec.end_ids.isdisjoint(lesson.reply_ids[0][:-1])
        verdict = judge(reply.text, "box", paradigm=args.prompter.paradigm)
        return codec.tokenizer.decode(list(prompt.ids)), codec.tokenizer.decode(lesson.reply_ids[0]), verdict

    return teach


@pytest.mark.parametrize("name", sorted(TEMPLATES))
def test_every_template_is_taught_its_own_frame(codec_of, taught, name):
    codec = codec_of(name)
    if VISION_ONLY.fullmatch(name):
        with pytest.raises(InputError, match="leaves out a message"):
            taught(codec, "direct_sft")
        return
    ends = tuple(next(ends for family, ends in ENDS.items() if re.match(family, name)).split())
    chat = [{"role": "user", "content": "Story:\nIt is in the box.\n\nQuestion: Where?"}]
    for switches in ({}, {"enable_thinking": False}, {"enable_thinking": True}):
        prompt, reply, verdict = taught(codec, "direct_sft", **switches)
        assert (verdict.answer, verdict.problem, reply.endswith(ends)) == ("box", None, True)
        answered = [*chat, {"role": "assistant", "content": "box"}]
        whole = codec.tokenizer.apply_chat_template(answered, tokenize=False, **switches)
        # Some templates drop the think block that they open, and GLM's leave the end to the next turn.
        if whole.startswith(prompt):
            assert (whole + "<|user|>").startswith(prompt + reply)

        if prompt.rstrip().endswith("</think>"):
            with pytest.raises(InputError, match="second think block"):
                taught(codec, "long_thought_sft", **switches)
            continue
        prompt, reply, verdict = taught(codec, "long_thought_sft", **switches)
        assert (verdict.answer, verdict.mode, reply.endswith(ends)) == ("box", "deliberate", True)
        turn = prompt.rpartition("Where?")[2] + reply
        assert (turn.count("<think>"), turn.count("</think>"), turn.count("It never moved.")) == (1, 1, 1)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("gptoss", "<|channel|>final<|message|>box<|return|>"),
        ("phi3_5", "box<|end|>"),
        ("cohere2", "box<|END_RESPONSE|><|END_OF_TURN_TOKEN|>"),
        ("qwen3", "<think>\n\n</think>\n\nbox<|im_end|>"),
        ("llama3_1_v2", "box<|eot_id|>"),
    ],
)
def test_known_frames(codec_of, taught, name, reply):
    assert taught(codec_of(name), "direct_sft")[1] == reply


def test_a_reply_that_is_started_for_the_model_starts_inside_the_frame(codec_of):
    codec, messages = codec_of("gptoss"), [{"role": "user", "content": "Where?"}]
    assert codec.render(Request("a", messages, prefix="<answer>"))[0].endswith("final<|message|><answer>")
    own_channel = "<|channel|>analysis<|message|>Hm"
    assert codec.render(Request("a", messages, prefix=own_channel))[0].endswith(f"assistant{own_channel}")


def test_a_taught_reply_gains_no_space_under_sentencepiece(taught):
    backend = Tokenizer(
        models.BPE({character: number for number, character in enumerate("?▁\nAbox")}, [], unk_token="?")
    )
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.decoder = decoders.Metaspace(prepend_scheme="never")
    template = "{% for m in messages %}{{ m.content }}{{ '\nA' if m.role == 'user' else '</s>' }}{% endfor %}"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", chat_template=template)
    assert taught(ChatCodec(tokenizer), "direct_sft")[1] == "box</s>"


def test_a_closing_tag_that_ends_generation_stays_in_the_reply():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["</answer>"])
    codec = ChatCodec(tokenizer, end_of_turn=tokenizer.encode("</answer>"))
    (prompt,) = codec.prompts([Request("a", [{"role": "user", "content": "Where?"}])])
    reply = codec.decode(prompt, tokenizer.encode("<answer>box</answer>"))
    assert (reply.text, reply.finish_reason) == ("<answer>box</answer>", "stop")
