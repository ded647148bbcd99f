"""From runs to tables, plots and a page."""

from timehc_trl.report.report import Report
from timehc_trl.report.terminal import print_summary

__all__ = ["Report", "print_summary"]
