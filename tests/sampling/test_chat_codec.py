import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, Qwen2Config

from tests.tiny import PREFILLING_TEMPLATE, tiny_tokenizer
from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.sampler import Completion, Request, SamplingSettings

MESSAGES = [{"role": "user", "content": "Where?"}]


def encoded(tokenizer, context=1000, end_of_turn=None, **request):
    codec = ChatCodec(tokenizer, Qwen2Config(max_position_embeddings=context), end_of_turn)
    settings = SamplingSettings(max_new_tokens=50)
    codec.prepare([Request("q", MESSAGES)], settings)
    return codec, codec.encode([Request("q", MESSAGES, **request)], settings)[0]


def test_a_prefilled_tag_belongs_to_the_reply_and_bos_appears_once():
    tokenizer = tiny_tokenizer(PREFILLING_TEMPLATE)
    bos = [("<|bos|>", tokenizer.bos_token_id)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<|bos|> $A", special_tokens=bos)
    codec, prompt = encoded(tokenizer)
    assert list(prompt.ids).count(tokenizer.bos_token_id) == 1
    new = tokenizer.encode("hm</think>a<|im_end|>", add_special_tokens=False)
    assert codec.decode(prompt, new) == Completion("<think>\nhm</think>a", len(new), "stop")


def test_a_prefix_does_not_repeat_the_prefilled_tag():
    tokenizer = tiny_tokenizer(PREFILLING_TEMPLATE)
    _, prompt = encoded(tokenizer, prefix="<think>\nhm\nWait")
    assert tokenizer.decode(list(prompt.ids)).endswith("assistant\n<think>\nhm\nWait")


def test_tags_that_are_special_tokens_survive():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["<answer>", "</answer>"], special_tokens=True)
    codec, prompt = encoded(tokenizer, end_of_turn=[tokenizer.pad_token_id])
    new = tokenizer.encode("<answer>a</answer><|pad|>")
    assert codec.decode(prompt, new) == Completion("<answer>a</answer>", 4, "stop")


def test_a_stop_string_of_several_tokens():
    tokenizer = tiny_tokenizer()
    codec, prompt = encoded(tokenizer, stop=("</think>",))
    new = [token for character in "ab</think>" for token in tokenizer.encode(character)]
    assert [codec.is_finished(prompt, new[:count]) for count in range(1, 11)] == [False] * 9 + [True]
    assert codec.decode(prompt, new) == Completion("ab", 10, "stop_string")


def test_a_continuation_keeps_its_leading_space_under_sentencepiece():
    backend = Tokenizer(models.WordLevel({"?": 0, "▁Wait": 1, "▁no": 2}, unk_token="?"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template="{{ messages[0].content }} ")
    codec, prompt = encoded(tokenizer, prefix="Wait")
    assert codec.decode(prompt, [2]).text == "Wait no"


def test_a_prompt_that_does_not_fit_is_refused_with_the_limit_that_would():
    length = len(encoded(tiny_tokenizer())[1].ids)
    assert encoded(tiny_tokenizer(), context=length + 50)[1].limit == 50
    with pytest.raises(InputError, match="Set max_new_tokens to 49 or less"):
        encoded(tiny_tokenizer(), context=length + 49)


def test_the_window_follows_the_prompts_not_a_million_token_context():
    assert encoded(tiny_tokenizer(), context=1_010_000)[0].window < 400


@pytest.mark.parametrize(
    ("template", "message"), [(None, "no chat template"), ("{{ raise_exception('no system role') }}", "no system role")]
)
def test_an_unusable_template(template, message):
    with pytest.raises(InputError, match=message):
        encoded(tiny_tokenizer(template))
