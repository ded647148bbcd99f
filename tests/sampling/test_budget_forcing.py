import random

import pytest

from tests.scripted import ScriptedSampler
from timehc_trl.errors import InputError
from timehc_trl.sampling.budget_forcing import force_budget
from timehc_trl.sampling.sampler import Completion, Failure, Request, SamplingSettings
from timehc_trl.task.replies import parse_reply


def model(thoughts, answers):
    """Says `thoughts[k]` after k waits and, when asked for its answer then, `answers[k]`."""

    def script(request):
        waits = request.prefix.count("Wait")
        return answers[waits] if request.prefix.endswith("<answer>") else thoughts[waits]

    return ScriptedSampler(script)


def force(sampler, waits, max_new_tokens=100, answer_tokens=10):
    settings = SamplingSettings(max_new_tokens=max_new_tokens)
    [(_, stages)] = force_budget(sampler, [Request("q", [])], settings, waits, answer_tokens)
    return stages


def test_each_wait_replaces_the_closing_tag():
    sampler = model(
        ["In the bowl.\n</think><answer>bowl</answer>", ", Ivo moved it.</think>", ", yes.</think>"],
        ["bowl</answer> and more", "coat</answer>", "coat</answer>"],
    )
    assert force(sampler, waits=2) == [
        Completion("<think>\nIn the bowl.\n</think>\n<answer>bowl</answer>", 4 + 2),
        Completion("<think>\nIn the bowl.\nWait, Ivo moved it.\n</think>\n<answer>coat</answer>", 4 + 5 + 2),
        Completion("<think>\nIn the bowl.\nWait, Ivo moved it.\nWait, yes.\n</think>\n<answer>coat</answer>", 12 + 2),
    ]
    reasoning = [request for request in sampler.requests if request.stop == ("</think>",)]
    assert [request.max_new_tokens for request in reasoning] == [90, 86, 81]
    assert not any("answer" in request.prefix for request in reasoning), "the model never sees an earlier answer"


def test_an_instant_close_and_an_end_of_turn_count_as_closing():
    stages = force(model(["Hm.", "</think>", ""], ["a", "b", "c"]), waits=2)
    assert stages[-1] == Completion("<think>\nHm.\nWait\nWait\n</think>\n<answer>c</answer>", 2 + 1 + 1 + 2)


def test_a_spent_budget_still_ends_in_an_answer():
    sampler = model(["one</think>", " on" * 500], ["a</answer>", "b</answer>"])
    first, second, third = force(sampler, waits=2, max_new_tokens=8, answer_tokens=3)
    assert first.finish_reason == "stop"
    assert second == third == Completion("<think>\none\nWait on on on\n</think>\n<answer>b</answer>", 7, "budget")


def test_reasoning_that_closes_on_its_last_token_gets_no_wait():
    stages = force(model(["one two</think>"], ["a</answer>"]), waits=1, max_new_tokens=6, answer_tokens=3)
    assert stages == [Completion("<think>\none two\n</think>\n<answer>a</answer>", 5, "budget")] * 2


def test_an_answer_that_outruns_its_reserve_is_closed_and_marked():
    last = force(model(["x", "y"], ["a", " b" * 50]), waits=1, answer_tokens=2)[-1]
    assert last.text.endswith("<answer> b b</answer>")
    assert last.finish_reason == "answer_length"


def test_any_model_stays_within_the_budget_and_answers():
    generator = random.Random(0)

    def script(request):
        if request.prefix.endswith("<answer>"):
            return "x" + generator.choice(["</answer>", "", " y" * 30])
        return " w" * generator.choice([0, 1, 5, 40]) + generator.choice(["</think>", ""])

    requests = [Request(str(at), []) for at in range(150)]
    results = list(force_budget(ScriptedSampler(script), requests, SamplingSettings(max_new_tokens=24), 3, 4))
    assert sorted(index for index, _ in results) == list(range(150))
    for _, stages in results:
        assert len(stages) == 4
        assert all(stage.tokens <= 24 and parse_reply(stage.text).answer for stage in stages)
        assert stages[-1].finish_reason != "stop" or stages[-1].text.count("Wait") == 3


@pytest.mark.parametrize("thoughts", [["x", Failure("down")], ["x", "y"]])
def test_a_failure_is_passed_on_once(thoughts):
    assert force(model(thoughts, ["a", Failure("down")]), waits=1) == Failure("down")


def test_refusals():
    with pytest.raises(InputError, match="cannot continue"):
        force(ScriptedSampler({}, can_continue=False), waits=1)
    with pytest.raises(InputError, match="no room"):
        force(ScriptedSampler({}), waits=1, max_new_tokens=10, answer_tokens=10)
