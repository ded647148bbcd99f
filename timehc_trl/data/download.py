"""A benchmark's files: from the user's folder, or from its publisher through a cache."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from timehc_trl.errors import InputError

GITHUB = "https://raw.githubusercontent.com"
HUB = "https://huggingface.co/datasets"
_RETRIES = 2


@dataclass(frozen=True)
class PublishedFile:
    path: str
    """Where it lies under its source's folder."""
    url: str
    sha256: str | None = None
    """None where the publisher's exact bytes are not known to us; its rows are then counted instead."""
    stand_in: str | None = None
    """A path that serves as well, such as the unpacked archive."""


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("TIMEHC_CACHE") or pooch.os_cache("timehc-trl")).expanduser()


def local_copy(file: PublishedFile, folder: Path) -> Path | None:
    return next((folder / name for name in (file.path, file.stand_in) if name and (folder / name).exists()), None)


def find(file: PublishedFile, folder: Path) -> Path:
    if found := local_copy(file, folder):
        return found
    raise InputError(
        f"{folder / file.path} is missing. Put {file.url} there, "
        f"leave {folder.name} out with --sources, or omit --data_dir to download"
    )


def download(file: PublishedFile, folder: Path) -> Path:
    """Fetch `file` into `folder` unless it is there. It gets its name only once it is whole and its hash is right."""
    if file.sha256 is None and (found := local_copy(file, folder)):
        return found
    import pooch

    cache = pooch.create(
        folder, base_url="", registry={file.path: file.sha256}, urls={file.path: file.url}, retry_if_failed=_RETRIES
    )
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
    try:
        return Path(cache.fetch(file.path, downloader=downloader))
    except (OSError, ValueError) as error:
        cause = "its content is not the pinned version" if "hash of downloaded" in str(error) else str(error)[:300]
        raise InputError(
            f"could not download {file.url}: {cause}\nFetch it by hand and save it as {folder / file.path}"
        ) from error
