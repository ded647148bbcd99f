"""Access to a Hub repository, and one commit to it."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import httpx, validate_repo_id

from timehc_trl.errors import InputError

Files = Mapping[str, Path | bytes]
"""What to upload, by its name in the repository."""


def check_push_access(
    repo_id: str, token: str | None = None, private: bool | None = None, *, repo_type: str = "model"
) -> str:
    """Make sure that a later push will be accepted, creating the repository if need be. Returns "owner/name"."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise InputError(f"{repo_id!r} is not a Hub repository id such as owner/name: {error}") from error
    if not (token or get_token()):
        raise InputError("pushing to the Hub needs a token that may write: run `hf auth login` or set HF_TOKEN")
    api = HfApi(token=token or None)
    with _refusal("the Hub does not accept the token; run `hf auth login` or set HF_TOKEN"):
        user = api.whoami(cache=True)["name"]
    repo_id = repo_id if "/" in repo_id else f"{user}/{repo_id}"
    with _refusal(f"the token of {user} may not write to {repo_id}; check its role and the repository's owner"):
        api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True)
        # Creating passes for any repository that exists and can be read, and leaves its visibility as it was.
        api.auth_check(repo_id, repo_type=repo_type, write=True)
        is_private = api.repo_info(repo_id, repo_type=repo_type).private
    if private and not is_private:
        raise InputError(f"{repo_id} exists and is public; make it private on the Hub, or choose another name")
    return repo_id


def commit(
    files: Files,
    repo_id: str,
    *,
    repo_type: str,
    token: str | None,
    revision: str | None,
    replaces: Callable[[str], bool],
) -> str:
    """Upload `files` as one commit, which also removes the old files that `replaces` names. Returns its address."""
    api = HfApi(token=token or None)
    if revision:
        api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
    present = api.list_repo_files(repo_id, repo_type=repo_type, revision=revision)
    removals = [CommitOperationDelete(name) for name in present if replaces(name) and name not in files]
    additions = [CommitOperationAdd(name, content) for name, content in files.items()]
    made = api.create_commit(
        repo_id,
        [*removals, *additions],
        commit_message="Upload with timehc-trl",
        repo_type=repo_type,
        revision=revision,
    )
    return made.commit_url


@contextmanager
def naming_the_retry(path: str | Path, repo_id: str, options: Mapping[str, object]) -> Iterator[None]:
    """Turn any failure of a push into an error that gives the command to try again. `options` are its flags."""
    try:
        yield
    except Exception as error:  # The client, its Xet uploader and a merge share no base class.
        command = ["timehc", "push", str(Path(path).absolute()), f"--repo_id={repo_id}"]
        for name, value in options.items():
            if value is True:
                command.append(f"--{name}")
            elif value:
                values = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
                command += [f"--{name}={each}" for each in values]
        advice = f"Nothing in {path} was changed. To try again:\n  {shlex.join(command)}"
        # The client wraps a file's failure in an error that does not say what went wrong.
        cause = f"{error} {error.__cause__}" if isinstance(error, RuntimeError) and error.__cause__ else error
        raise InputError(f"the push to {repo_id} failed: {cause}\n{advice}") from error


@contextmanager
def _refusal(message: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, OSError) as error:
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404)
        raise InputError(message if refused else f"the Hub could not be asked: {error}") from error
