import itertools
import random
import threading
import time

import pytest

from tests.sampling.service import KEEP_ALIVE, error, reply, serving
from timehc_trl.errors import InputError
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Completion, Failure, Request, SamplingSettings
from timehc_trl.sampling.service_connection import owns_openai_variables

SETTINGS = SamplingSettings(max_new_tokens=50, temperature=0.6, top_p=0.9)


@pytest.fixture(autouse=True)
def no_inherited_service(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture(autouse=True)
def slept(monkeypatch):
    """The pauses that were asked for, none of which is taken."""
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


def ask(server, count=1, n=1, **options):
    sampler = load_sampler(ModelSettings("some-model", base_url=server.url, **options))
    requests = [Request(str(index), [{"role": "user", "content": f"q{index}"}], n=n) for index in range(count)]
    sampler.prepare(requests, SETTINGS)
    results = dict(sampler.sample(requests, SETTINGS))
    return [results[index] for index in range(count)], sampler.describe()


def test_every_sampling_value_is_sent():
    with serving(lambda body: reply("hello")) as server:
        results, used = ask(server, extra_body={"reasoning_effort": "low"})
    assert results == [[Completion("hello", 7, "stop")]]
    assert used == {"served_as": ["served-model"], "refused_parameters": []}
    assert server.bodies[0] == {
        "model": "some-model",
        "messages": [{"role": "user", "content": "q0"}],
        "max_tokens": 50,
        "temperature": 0.6,
        "top_p": 0.9,
        "top_k": -1,
        "repetition_penalty": 1.0,
        "skip_special_tokens": False,
        "seed": SETTINGS.seed_for("0", 0),
        "reasoning_effort": "low",
    }


def test_votes_need_no_n_and_come_back_in_the_order_of_their_seeds():
    with serving(lambda body: error(400, "no n") if "n" in body else reply(str(body["seed"]))) as server:
        results, _ = ask(server, count=2, n=4)
    for index, votes in enumerate(results):
        assert [vote.text for vote in votes] == [str(SETTINGS.seed_for(str(index), k)) for k in range(4)]
    assert len({body["seed"] for body in server.bodies}) == 8


def test_a_reasoning_service_that_refuses_most_parameters(caplog):
    def respond(body):
        if "max_tokens" in body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.", "max_tokens")
        for name in ("top_k", "repetition_penalty", "skip_special_tokens", "temperature", "top_p"):
            if name in body:
                return error(400, "Unsupported parameter.", name)
        return reply("fine")

    with serving(respond) as server:
        results, used = ask(server, count=3, concurrency=1)
    assert [result[0].text for result in results] == ["fine"] * 3
    assert len(server.bodies) == 1 + 6 + 2 + 3, "a refusal, six more and a success for a harmless question, a check"
    assert server.bodies[-1]["max_completion_tokens"] == 50
    assert {"temperature", "top_p"} <= set(used["refused_parameters"])
    assert caplog.text.count("refuses temperature=0.6") == 1


@pytest.mark.parametrize("echoes", [False, True])
def test_a_strict_service_that_names_nothing_or_everything_keeps_its_temperature(echoes):
    def respond(body):
        extra = {"top_k", "repetition_penalty", "skip_special_tokens"} & set(body)
        return error(422, f"invalid: {body if echoes else ''}") if extra else reply("fine")

    with serving(respond) as server:
        results, used = ask(server)
    assert results[0][0].text == "fine"
    assert used["refused_parameters"] == ["repetition_penalty", "skip_special_tokens", "top_k"]


def test_one_refused_prompt_changes_nothing_for_the_others():
    def respond(body):
        too_long = body["messages"][0]["content"] == "q0"
        return error(400, "the prompt and max_tokens exceed the context") if too_long else reply("fine")

    with serving(respond) as server:
        results, used = ask(server, count=2, concurrency=1)
    assert "exceed the context" in results[0].message
    assert used["refused_parameters"] == []
    assert server.bodies[-1]["repetition_penalty"] == 1.0


def test_rate_limits_and_server_errors_are_retried():
    responses = iter([error(429, "slow down"), error(503, "busy"), reply("at last")])
    with serving(lambda body: next(responses)) as server:
        assert ask(server)[0][0][0].text == "at last"


@pytest.mark.parametrize(
    "response",
    [
        error(500, "broken"),
        error(403, "flagged"),
        reply("", "content_filter"),
        reply("", "content_filter: PROHIBITED_CONTENT"),
        reply([{"type": "text", "text": "in parts"}]),
        (200, {"choices": []}),
        (200, {"error": {"message": "upstream"}}),
        (200, "<html>a login page</html>"),
    ],
)
def test_what_is_not_a_reply_is_a_failure(response):
    with serving(lambda body: response) as server:
        assert isinstance(ask(server, max_retries=1)[0][0], Failure)


def test_one_failed_vote_fails_its_request():
    unlucky = SETTINGS.seed_for("0", 2)
    with serving(lambda body: error(500, "broken") if body["seed"] == unlucky else reply("ok")) as server:
        results, _ = ask(server, count=2, n=3, max_retries=0)
    assert isinstance(results[0], Failure)
    assert len(results[1]) == 3


def test_a_service_that_is_down_stops_the_run_early():
    with serving(lambda body: error(500, "broken")) as server, pytest.raises(InputError, match="in a row"):
        ask(server, count=500, max_retries=0, concurrency=2)
    assert len(server.bodies) < 100


@pytest.mark.parametrize(
    "response",
    [
        error(400, "Model Not Exist"),
        error(422, "Model Not Exist"),
        error(402, "Model Not Exist"),
        error(403, "Model Not Exist"),
        (200, {"error": {"message": "Model Not Exist"}}),
    ],
)
def test_a_fault_that_every_row_meets_stops_the_run_early_and_is_quoted(response):
    with serving(lambda body: response) as server, pytest.raises(InputError, match="Model Not Exist"):
        ask(server, count=2000, max_retries=0, concurrency=1)
    assert len(server.bodies) < 200


@pytest.mark.parametrize("refusal", [error(403, "Your input was flagged"), error(400, "Content Exists Risk")])
def test_a_run_of_refused_prompts_does_not_keep_the_rest_from_being_asked(refusal):
    flagged = {f"q{index}" for index in range(25)}
    with serving(lambda body: refusal if body["messages"][0]["content"] in flagged else reply("fine")) as server:
        results, _ = ask(server, count=27, concurrency=1)
    assert [isinstance(result, Failure) for result in results] == [True] * 25 + [False] * 2


OUTPUT_LIMIT = "Could not finish the message because max_tokens or model output limit was reached."


@pytest.mark.parametrize("status", [400, 200])
def test_an_error_for_running_out_of_tokens_is_the_models_cut_off_reply(status):
    with serving(lambda body: error(status, OUTPUT_LIMIT)) as server:
        results, used = ask(server, count=12)
    assert results == [[Completion("", 50, "length")]] * 12
    assert (len(server.bodies), used["refused_parameters"]) == (12, [])


@pytest.mark.parametrize(
    "broken",
    [
        *(reply("<answer>a", ending) for ending in ("aborted", "abort", "error", "insufficient_system_resource")),
        reply("", None),
        reply(None, None, reasoning="Perhaps"),
        (200, {"error": {"message": "upstream"}}),
        (200, reply("<answer>a")[1] | {"error": {"message": "upstream"}}),
        (200, {"choices": [reply("<answer>a")[1]["choices"][0] | {"error": {"code": 502}}]}),
        (200, {"choices": []}),
        (200, "\n\n"),
    ],
)
def test_a_broken_200_is_asked_again_and_never_scored(broken):
    responses = iter([broken, broken, reply("whole")])
    with serving(lambda body: next(responses, broken)) as server:
        assert ask(server)[0] == [[Completion("whole", 7)]]
        assert isinstance(ask(server, max_retries=1)[0][0], Failure)
    assert len(server.bodies) == 3 + 2


def test_a_limit_per_minute_is_waited_out(slept):
    def respond(body):
        return reply("at last") if 60 in slept else error(429, "3 requests per minute")

    with serving(respond, retry_after=False) as server:
        assert ask(server, count=12, concurrency=1)[0] == [[Completion("at last", 7)]] * 12


def test_an_empty_account_is_not_waited_for():
    spent = (429, {"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}})
    with serving(lambda body: spent) as server, pytest.raises(InputError, match="exceeded your current quota"):
        ask(server)
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("name", "reasoning", "ignored"),
    [("deepseek-v4-pro", "hm", True), ("deepseek-v4-pro", None, False), ("deepseek-ai/DeepSeek-R1", "hm", False)],
)
def test_a_temperature_that_is_ignored_without_an_error_is_reported(name, reasoning, ignored, caplog):
    with serving(lambda body: (200, reply("a", reasoning_content=reasoning)[1] | {"model": name})) as server:
        _, used = ask(server, count=3)
    assert ("temperature" in used.get("ignored_parameters", ())) == ignored
    assert caplog.text.count("never greedy") == ignored


def test_any_response_is_a_reply_in_the_models_own_words_or_a_failure():
    draw = random.Random(0)

    def respond(body):
        if not body["messages"][0]["content"].startswith("q"):
            return reply("OK")
        message = {name: draw.choice([None, "", " ", "x", "x</think>x"]) for name in ("content", "reasoning")}
        choice = {"finish_reason": draw.choice([None, "", "stop", "length", "eos", "aborted"]), "message": message}
        whole = {"model": "m", "choices": [dict(draw.sample(list(choice.items()), draw.randint(0, 2)))], "usage": {}}
        return 200, dict(draw.sample(list(whole.items()), draw.randint(2, 3)))

    with serving(respond) as server:
        results, _ = ask(server, count=100, max_retries=0, concurrency=1)
    replies = [result[0].text for result in results if not isinstance(result, Failure)]
    assert 0 < len(replies) < len(results)
    assert set("".join(replies).replace("<think>", "").replace("</think>", "")) == {"x", " "}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (reply("<answer>a</answer>", reasoning_content="hm"), Completion("<think>hm</think><answer>a</answer>", 7)),
        (reply("<answer>a</answer>", reasoning="hm"), Completion("<think>hm</think><answer>a</answer>", 7)),
        (reply("hm</think><answer>a</answer>"), Completion("<think>hm</think><answer>a</answer>", 7)),
        (reply("<think>hm</think>a"), Completion("<think>hm</think>a", 7)),
        (reply(None, "length", reasoning_content="hm"), Completion("<think>hm", 7, "length")),
        (reply(None, reasoning="<answer>a</answer>"), Completion("<answer>a</answer>", 7)),
        (reply(None, None, reasoning="<answer>a</answer>"), Completion("<answer>a</answer>", 7)),
        (reply("<answer>a</answer>", None), Completion("<answer>a</answer>", 7)),
        (reply("", "stop"), Completion("", 7)),
        (reply("The", None, tokens=50), Completion("The", 50, "length")),
        (reply("The", "MAX_TOKENS"), Completion("The", 7, "length")),
        (reply("The", "model_length"), Completion("The", 7, "length")),
        (reply(None, refusal="I will not."), Completion("I will not.", 7)),
        (reply("a", tokens=None), Completion("a", None)),
    ],
)
def test_the_whole_reply_is_put_back_together(response, expected):
    with serving(lambda body: response) as server:
        assert ask(server)[0] == [[expected]]


def test_concurrency_is_reached_and_not_exceeded():
    together, lock, load = threading.Barrier(3, timeout=20), threading.Lock(), [0]

    def respond(body):
        with lock:
            load.append(load[-1] + 1)
        together.wait()
        with lock:
            load.append(load[-1] - 1)
        return reply("ok")

    with serving(respond) as server:
        ask(server, count=12, concurrency=3)
    assert max(load) == 3


def test_the_key_comes_from_the_environment_and_is_never_repeated(monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    with serving(lambda body: error(401, "bad key made-up-key")) as server, pytest.raises(InputError) as caught:
        ask(server, api_key_env="MY_KEY")
    assert server.keys == ["Bearer made-up-key"]
    assert "bad key [key]" in str(caught.value)


def test_a_missing_key_is_named_but_a_pasted_one_is_not():
    with serving(lambda body: reply("ok")) as server:
        with pytest.raises(InputError, match="NO_SUCH_KEY is not set"):
            ask(server, api_key_env="NO_SUCH_KEY")
        with pytest.raises(InputError) as caught:
            ask(server, api_key_env="made-up-key")
    assert "made-up-key" not in str(caught.value)
    assert not server.bodies


OPENAI_VARIABLES = {
    "OPENAI_API_KEY": "made-up-key",
    "OPENAI_ADMIN_KEY": "made-up-admin-key",
    "OPENAI_ORG_ID": "made-up-organisation",
    "OPENAI_PROJECT_ID": "made-up-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway-Key: made-up-gateway-key",
}


@pytest.fixture
def openai_account(monkeypatch):
    for name, value in OPENAI_VARIABLES.items():
        monkeypatch.setenv(name, value)


def test_nothing_of_an_openai_account_goes_to_another_service(openai_account):
    with serving(lambda body: error(401, "who are you?")) as server, pytest.raises(InputError, match="No key was sent"):
        ask(server)
    assert len(server.headers) == 2
    assert "made-up" not in str(server.headers)


def test_a_named_key_goes_alone(openai_account):
    with serving(lambda body: reply("ok")) as server:
        ask(server, api_key_env="OPENAI_API_KEY")
    assert {value for headers in server.headers for value in headers.values() if "made-up" in value} == {
        "Bearer made-up-key"
    }


def test_the_variables_belong_to_the_service_that_openai_base_url_names(openai_account, monkeypatch):
    with serving(lambda body: reply("ok")) as own, serving(lambda body: reply("ok")) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", own.url)
        ask(own)
        ask(other)
    assert (own.keys, other.keys) == (["Bearer made-up-key"], [None])
    assert "made-up-project" in str(own.headers)
    assert not owns_openai_variables("https://api.openai.com/v1")


@pytest.mark.parametrize(
    ("url", "is_openai"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.invalid/v1", False),
    ],
)
def test_which_addresses_are_openais(url, is_openai):
    assert owns_openai_variables(url) == is_openai


@pytest.mark.parametrize("unlucky", [{0}, {0, 1}, {3}, {3, 4}])
def test_an_unrelated_400_never_changes_the_parameters(unlucky):
    numbers = itertools.count()
    with serving(lambda body: error(400, "try again") if next(numbers) in unlucky else reply("fine")) as server:
        _, used = ask(server, count=8, concurrency=1)
    assert used["refused_parameters"] == []
    assert all("repetition_penalty" in body for body in server.bodies if body["messages"][0]["content"][0] == "q")


def test_the_timeout_fires_while_the_service_sends_newlines():
    with serving(lambda body: KEEP_ALIVE) as server:
        [failure], _ = ask(server, timeout=0.5, max_retries=1)
    assert isinstance(failure, Failure)
    assert len(server.bodies) == 2


@pytest.mark.parametrize("trouble", [error(429, "slow down"), error(500, "broken"), (200, {"choices": []})])
def test_a_request_is_retried_max_retries_times_in_all(trouble):
    with serving(lambda body: trouble) as server:
        ask(server, max_retries=2)
    assert len(server.bodies) == 3


@pytest.mark.parametrize("count", ["7", 7.5, -1, True, [7], 10**400, float("nan")], ids=lambda count: str(count)[:5])
def test_an_odd_token_count_is_unknown(count):
    with serving(lambda body: reply("a", None, tokens=count)) as server:
        assert ask(server)[0] == [[Completion("a", None)]]


@pytest.mark.parametrize("status", [200, 403])
def test_a_services_error_stays_text(status):
    with serving(lambda body: (status, "\x1b[2J\x1b]0;title\x07 gone\r\n")) as server:
        [failure], _ = ask(server, max_retries=0)
    assert "gone" in failure.message
    assert failure.message.isprintable()


def test_a_second_model_behind_the_name_stops_the_run():
    names = iter(["first", "first", "second"])
    with (
        serving(lambda body: (200, reply("a")[1] | {"model": next(names)})) as server,
        pytest.raises(InputError, match="as 'first' and then as 'second'"),
    ):
        ask(server, count=3, concurrency=1)


def test_extra_body_cannot_swap_the_model():
    with pytest.raises(InputError, match="cannot set 'model'"):
        ModelSettings("some-model", backend="openai", extra_body={"model": "another"})
