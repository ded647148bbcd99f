"""A repository on the Hub: access to it, what it holds, and one commit to it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import httpx, validate_repo_id

from timehc_trl.errors import InputError
from timehc_trl.store.terminal import one_line

CARD_FILE = "README.md"


@dataclass(frozen=True)
class Upload:
    """All that one push does."""

    files: Mapping[str, Path | bytes]
    """By their names in the repository."""
    removed: Sequence[str] = ()
    notes: Sequence[str] = field(default_factory=list)
    """What the names of the files do not tell the user."""

    def describe(self) -> str:
        sizes = {
            name: len(data) if isinstance(data, bytes) else data.stat().st_size for name, data in self.files.items()
        }
        lines = [f"{size:>16,}  {one_line(name)}" for name, size in sizes.items()]
        lines += [f"{'removed':>16}  {one_line(name)}" for name in self.removed]
        return "\n".join([*lines, *map(one_line, self.notes)])


@dataclass(frozen=True)
class Repository:
    """One branch of a repository that the user may write to, as it stood when it was opened."""

    api: HfApi
    repo_id: str
    repo_type: str
    branch: str | None
    is_private: bool
    commit: str
    file_names: list[str]

    @classmethod
    def open(
        cls, repo_id: str, repo_type: str, *, token: str | None, private: bool | None, branch: str | None
    ) -> "Repository":
        repo_id = check_push_access(repo_id, token, private, repo_type=repo_type)
        api = HfApi(token=token or None)
        with _explaining_failure(repo_id):
            if branch:
                api.create_branch(repo_id, branch=branch, repo_type=repo_type, exist_ok=True)
            info = (api.model_info if repo_type == "model" else api.dataset_info)(repo_id, revision=branch)
        file_names = [file.rfilename for file in info.siblings or ()]
        return cls(api, repo_id, repo_type, branch, bool(info.private), str(info.sha), file_names)

    def download(self, name: str) -> Path | None:
        if name not in self.file_names:
            return None
        with _explaining_failure(self.repo_id):
            return Path(self.api.hf_hub_download(self.repo_id, name, repo_type=self.repo_type, revision=self.commit))

    def send(self, upload: Upload) -> str:
        """Say what is sent, send it, and return the commit's address."""
        visibility = "private" if self.is_private else "PUBLIC"
        print(f"Sending to the {visibility} repository {self.repo_id}:\n{upload.describe()}", file=sys.stderr)
        operations: list[CommitOperation] = [
            *map(CommitOperationDelete, upload.removed),
            *(CommitOperationAdd(name, content) for name, content in upload.files.items()),
        ]
        # `upload_folder` and `Dataset.push_to_hub` may make several commits. A failure between two of them would leave
        # weights under the scores of others, or rows without their terms.
        with _explaining_failure(self.repo_id):
            return self.api.create_commit(
                self.repo_id,
                operations,
                commit_message="Upload with timehc-trl",
                repo_type=self.repo_type,
                revision=self.branch,
                parent_commit=self.commit,  # An edit that was made on the Hub meanwhile must not be overwritten.
            ).commit_url


def check_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise InputError(f"{repo_id!r} is not a Hub repository id such as owner/name: {error}") from error


def check_push_access(
    repo_id: str,
    token: str | None = None,
    private: bool | None = None,
    *,
    repo_type: str = "model",
    create: bool = True,
) -> str:
    """Make sure that a later push will be accepted, and `create` the repository if need be. Returns "owner/name".

    Only `private=False` makes a public repository, or accepts one that is public already.
    """
    check_repo_id(repo_id)
    if not (token or get_token()):
        raise InputError("pushing to the Hub needs a token that may write: run `hf auth login` or set HF_TOKEN")
    api, may_be_public = HfApi(token=token or None), private is False
    with _refusal("the Hub does not accept the token; run `hf auth login` or set HF_TOKEN"):
        user = api.whoami(cache=True)["name"]
    repo_id = repo_id if "/" in repo_id else f"{user}/{repo_id}"
    with _refusal(f"the token of {user} may not write to {repo_id}; check its role and the repository's owner"):
        if create:
            api.create_repo(repo_id, repo_type=repo_type, private=not may_be_public, exist_ok=True)
        elif not api.repo_exists(repo_id, repo_type=repo_type):
            return repo_id
        # Creating passes for any repository that exists and can be read, and leaves its visibility as it was.
        api.auth_check(repo_id, repo_type=repo_type, write=True)
        is_private = api.repo_info(repo_id, repo_type=repo_type).private
    if not (is_private or may_be_public):
        raise InputError(
            f"{repo_id} exists and is public. To publish there, pass --public, or --hub_private_repo false to a trainer"
        )
    return repo_id


@contextmanager
def _explaining_failure(repo_id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client and its Xet uploader share no base class.
        # The client wraps a file's failure in an error that does not say what went wrong.
        cause = f"{error} {error.__cause__}" if isinstance(error, RuntimeError) and error.__cause__ else str(error)
        advice = "No file was changed, here or on the Hub; try again with `timehc push`"
        raise InputError(f"the push to {repo_id} failed: {one_line(cause).rstrip('.')}. {advice}") from error


@contextmanager
def _refusal(message: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, OSError) as error:
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404)
        raise InputError(message if refused else f"the Hub could not be asked: {error}") from error
