"""From runs to tables, plots and pages."""

from timehc_trl.report.report import Report
from timehc_trl.report.summary import print_summary
from timehc_trl.report.training_page import TrainingReport

__all__ = ["Report", "TrainingReport", "print_summary"]
