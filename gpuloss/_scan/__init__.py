"""The pass that reads each row once: it checks the row, finds a few numbers for it, and adds them to the totals."""

from .job import Job, Rules
from .passes import check, checked_tables, pass_to_repeat, repeat, scan, scan_once, scan_only
from .signature import Pass
from .totals import Sums, Totals, lay_out
from .user_loss import Loss, Row
