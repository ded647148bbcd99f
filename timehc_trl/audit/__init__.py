"""What a data set can show, found without a model: `timehc data audit`."""

from timehc_trl.audit.findings import audit
from timehc_trl.audit.page import print_audit

__all__ = ["audit", "print_audit"]
