"""Filling in the cards' templates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import CardData, RepoCard

from timehc_trl.hub.credits import hub_link, sources_table, terms
from timehc_trl.report.text_formats import markdown_table
from timehc_trl.store.markdown import code_block, text

_TEMPLATES = Path(__file__).parent / "templates"


def fill_template(name: str, metadata: CardData, **values: Any) -> RepoCard:
    """Every card ends with the citation. In a template, anything that a user wrote goes through `text` or `code`."""
    template = "\n".join((_TEMPLATES / file).read_text(encoding="utf-8") for file in (name, "citation.md"))
    values |= {"text": text, "code": code_block, "table": markdown_table, "yaml_block": _yaml_block}
    values |= {"hub_link": hub_link, "sources_table": sources_table, "terms": terms}
    return RepoCard.from_template(metadata, template_str=template, **values)


def _yaml_block(settings: Mapping[str, Any]) -> str:
    return code_block(yaml.safe_dump(settings, allow_unicode=True).rstrip(), "yaml")
