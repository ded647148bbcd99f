"""`timehc data audit`: what a data set can show, before anything is trained on it."""

import argparse
import json

from timehc_trl.data.loading import parse_columns


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="timehc data audit",
        description="Show what rules that do not reason score on your data, and whether order matters in it.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="JSONL, JSON, CSV, TSV, xlsx, Parquet, a folder or a Hub id")
    add("--format", type=str.lower, choices=("terminal", "json"), default="terminal", help="default: terminal")
    add("--split", help="of a folder or a Hub data set (default: the first of train, validation, test and ood)")
    add("--columns", nargs="+", action="extend", metavar="FIELD=COLUMN", help="your names, such as story=context")
    add("--against", metavar="FILE", help="a second file, such as your test set, to search for the same stories")
    args = parser.parse_args(argv)

    from timehc_trl.audit import audit, print_audit

    findings = audit(args.file, split=args.split, columns=parse_columns(args.columns), against=args.against)
    if args.format == "json":
        print(json.dumps(findings, indent=2))
    else:
        print_audit(findings)
