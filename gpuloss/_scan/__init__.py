"""The pass that reads each row once: it checks the row, finds a few numbers for it, and adds them to the totals."""

from .job import Job, Rules
from .passes import check, scan, scan_once
from .signature import Pass
from .totals import Sums, Totals, lay_out
from .user_loss import Loss, Row

__all__ = ["Job", "Loss", "Pass", "Row", "Rules", "Sums", "Totals", "check", "lay_out", "scan", "scan_once"]
