"""Writing a card again without losing what its owner has changed in it.

Every card ends with a hidden stamp that lists what we wrote. Whatever differs from the stamp is the owner's: a
paragraph that they added stays in its place, one that they removed stays away, and their metadata wins.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import CardData, RepoCard
from markdown_it import MarkdownIt

from timehc_trl.data.identity import fingerprint
from timehc_trl.errors import InputError
from timehc_trl.hub.credits import TAGS

FORMAT_VERSION = 1

_STAMP = re.compile(r"^<!-- timehc-trl (\{.*\}) -->$", re.MULTILINE)
_MARKDOWN = MarkdownIt("commonmark", {"inline_definitions": True})
# Cards that were stored without a stamp are read by how their paragraphs begin.
_UNSTAMPED_PARAGRAPH = re.compile(
    r"# |## (?:Prompt|Usage|Evaluation|Training data|Settings|Citation|Sources|The reasoning is model-labelled)$"
    r"|A (?:LoRA adapter|fine-tune of|shortcut is a fixed rule)|It was (?:trained with|taught to reply|asked to reply)"
    r"|`{3,}(?:text|yaml|bibtex\n@misc\{hou|python\nfrom (?:transformers|peft|timehc_trl) )"
    r"|\| (?:Source|Setting|Questions|Reason) \||- \*\*Non-commercial terms|No evaluation is attached"
    r"|(?:This run: |An earlier run: )?[\d,]+ (?:rows.* \(SHA-256|questions have had)|Of [\d,]+ replies, the filters"
    r"|The (?:base model's licence|method is from|generated stories are built|`reasoning` column)|Versions: |Columns: "
    r"|<details><summary>Every setting|</details>$|Questions about stories, for|Only replies with the right answer"
)
_UNSTAMPED_METADATA = (
    *("base_model", "base_model_relation", "library_name", "pipeline_tag", "model-index"),
    *("task_categories", "annotations_creators", "configs"),
)


@dataclass(frozen=True)
class EarlierCard:
    metadata: dict[str, Any]
    paragraphs: list[str]
    our_metadata: dict[str, str]
    """The digest of each value as we wrote it."""
    our_paragraphs: list[str]
    """Their digests."""
    facts: dict[str, Any]
    """What we noted for the next push, such as which weights the scores belong to."""

    @classmethod
    def read(cls, file: Path, where: str) -> "EarlierCard":
        try:
            content = file.read_text(encoding="utf-8-sig")
            # The library warns about a card that has no metadata.
            card = RepoCard(content if content.lstrip().startswith("---") else f"---\n{{}}\n---\n{content}")
            metadata, stamps = card.data.to_dict(), list(_STAMP.finditer(card.text))
            if not stamps:
                return cls._unstamped(metadata, _paragraphs(card.text))
            stamp = json.loads(stamps[-1][1])
            if stamp["format_version"] > FORMAT_VERSION:
                raise InputError(f"{where} was written by a newer timehc-trl; upgrade to write it again")
            paragraphs = _paragraphs(card.text.replace(stamps[-1][0], ""))
            return cls(metadata, paragraphs, dict(stamp["metadata"]), stamp["paragraphs"].split(), dict(stamp["facts"]))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
            raise InputError(f"{where} cannot be read, so its edits would be lost: {error}") from error

    @classmethod
    def _unstamped(cls, metadata: dict[str, Any], paragraphs: list[str]) -> "EarlierCard":
        if TAGS[0] not in (metadata.get("tags") or ()):
            return cls(metadata, paragraphs, {}, [], {})
        our_metadata = {key: _digest(metadata[key]) for key in _UNSTAMPED_METADATA if key in metadata}
        ours = [_digest(paragraph) for paragraph in paragraphs if _UNSTAMPED_PARAGRAPH.match(paragraph)]
        return cls(metadata, paragraphs, our_metadata, ours, {})

    def without_metadata(self, key: str) -> "EarlierCard":
        return replace(self, metadata={name: value for name, value in self.metadata.items() if name != key})


def with_edits(card: RepoCard, facts: Mapping[str, Any], earlier: Sequence[EarlierCard] = ()) -> str:
    """The text of `card`, stamped, with its owner's edits of the earlier cards. Of those, the last one wins."""
    metadata, paragraphs = card.data.to_dict(), _paragraphs(card.text)
    stamp = {
        "format_version": FORMAT_VERSION,
        "metadata": {key: _digest(value) for key, value in metadata.items()},
        "paragraphs": " ".join(map(_digest, paragraphs)),
        "facts": facts,
    }
    for edited in earlier:
        metadata, paragraphs = _edited_metadata(metadata, edited), _edited_paragraphs(paragraphs, edited)
    # Escaped, since a user's "-->" would end the comment.
    hidden = json.dumps(stamp, separators=(",", ":")).replace(">", "\\u003e").replace("<", "\\u003c")
    text = "\n\n".join([*paragraphs, f"<!-- timehc-trl {hidden} -->"])
    return f"---\n{CardData(**metadata).to_yaml()}\n---\n\n{text}\n"


def _edited_metadata(metadata: dict[str, Any], edited: EarlierCard) -> dict[str, Any]:
    theirs = {key: value for key, value in edited.metadata.items() if _digest(value) != edited.our_metadata.get(key)}
    if isinstance(theirs.get("tags"), list):
        theirs["tags"] = [*metadata["tags"], *(tag for tag in theirs["tags"] if tag not in metadata["tags"])]
    return metadata | theirs


def _edited_paragraphs(fresh: list[str], edited: EarlierCard) -> list[str]:
    removed = set(edited.our_paragraphs).difference(map(_digest, edited.paragraphs))
    paragraphs = [paragraph for paragraph in fresh if _digest(paragraph) not in removed]
    position = 0
    for paragraph in edited.paragraphs:
        if paragraph in paragraphs[position:]:
            position = paragraphs.index(paragraph, position) + 1
        elif _digest(paragraph) not in edited.our_paragraphs:
            paragraphs.insert(position, paragraph)
            position += 1
        elif position < len(paragraphs) and paragraphs[position] not in edited.paragraphs:
            position += 1  # Past the paragraph that takes the place of an outdated one of ours.
    return paragraphs


def _paragraphs(text: str) -> list[str]:
    """Markdown's top-level blocks: a heading, a table or a fence of code is one, whatever blank lines it holds."""
    lines = text.split("\n")
    starts = sorted({token.map[0] for token in _MARKDOWN.parse(text) if token.level == 0 and token.map})
    ends = [*starts[1:], len(lines)]
    return ["\n".join(lines[start:end]).rstrip() for start, end in zip(starts, ends, strict=False)]


def _digest(value: Any) -> str:
    return fingerprint(json.dumps(value, default=str))[:8]
