"""`timehc data audit`: what a data set can show, before anything is trained on it."""

import json
from dataclasses import dataclass
from typing import Literal

from timehc_trl.commands.flags import PathOrId, flag, parse
from timehc_trl.data.loading import parse_columns


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Show what rules that do not reason score on your data, and whether order matters in it."""

    file: PathOrId = flag("JSONL, JSON, CSV, TSV, xlsx, Parquet, a folder or a Hub id", metavar="FILE", positional=True)
    format: Literal["terminal", "json"] = flag("a page, or every figure", "terminal")
    split: str | None = flag("of a folder or a Hub data set (default: the first of train, validation, test, ood)", None)
    columns: list[str] = flag("your names, such as story=context", [], metavar="FIELD=COLUMN")
    against: PathOrId | None = flag(
        "more data, such as your test set, to search for the same stories", None, metavar="FILE"
    )


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "data audit"))


def run(flags: Flags) -> None:
    from timehc_trl.audit import audit, print_audit  # scikit-learn would slow `--help` down.

    findings = audit(flags.file, split=flags.split, columns=parse_columns(flags.columns), against=flags.against)
    if flags.format == "json":
        print(json.dumps(findings, indent=2))
    else:
        print_audit(findings)
