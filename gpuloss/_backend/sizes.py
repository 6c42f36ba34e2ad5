"""Every size at which the work changes its method, in one table for each device.

The choice never rests on earlier calls, so that results repeat. Read a table as ``sizes.CPU``, where tests replace it.
"""

from typing import NamedTuple


class Cpu(NamedTuple):
    # Loading LLVM costs about 60 ms, which a small job never earns back. A stream repeats its job, and a process
    # that has loaded PyTorch does not notice it, so streams and tensors start early. A process that ends after one job
    # starts later.
    compiled_from: int = 1 << 14
    """Scores in a pass."""
    early_compiled_from: int = 1 << 9
    one_off_compiled_from: int = 1 << 22
    loops_from: int = 1 << 14
    """Values to sort or resample."""
    one_off_loops_from: int = 1 << 19

    loop_rows: int = 1 << 20
    """The most in one piece of a pass: when it is read in place..."""
    loop_scores: int = 1 << 23
    temporary_rows: int = 1 << 16
    """...when it is copied..."""
    temporary_scores: int = 1 << 18
    product_scores: int = 1 << 21
    """...and when it enters a matrix product."""
    copied_totals: int = 1 << 14
    """Up to so many totals, a batch of one piece is added straight to a copy of them."""
    fused_cost_columns: int = 32
    """Up to here the loop finds the cheapest class itself; beyond, a matrix product does."""
    shared_from: int = 1 << 21
    """The work, in scores scanned, that earns back the 0.1 ms of a handover to another thread."""
    row_work: int = 6
    """What a row's terms and tally add to that work."""
    shared_formulas_from: int = 1 << 19
    """The values from which the threads share a formula's sums."""
    keyed_loop_from: int = 1 << 17
    """The values from which a loop sums by key."""
    shared_labels_from: int = 1 << 19
    """The hard labels from which two threads look for the largest."""
    waiting_rows: int = 0
    waiting_batches: int = 1
    """See `Cuda`."""
    whole_row_cells: int = 1 << 18
    """The multilabel cells whose rows are judged at once."""
    folded_from: int = 1 << 16
    """The kept rows at which those of each cluster are summed."""
    dense_pairs_by_row: float = 4
    """A confusion table with more cells than this for each row is slower to clear than the rows are to list."""
    finished_from: int = 0
    """See `Cuda`."""
    levels_from: int = 1 << 15
    """From this many 16-bit scores, counting each value is quicker than sorting."""
    borrowed_from: int = 1 << 15
    """From here binary scores are ranked where they lie. Fewer are copied by the pass, which can then be repeated."""

    direct_areas_below: int = 1 << 15
    """Plain binary scores, fewer than this, are ranked without a pass."""
    coded_from: int = 1 << 13
    """From this many keys, finding the distinct ones first is quicker than looking at each."""
    shared_sort_from: int = 1 << 17
    """The keys whose sort is worth sharing among the threads."""
    shared_columns_from: int = 1 << 18
    """The scores from which the threads share a matrix's columns."""
    shared_groups_from: int = 1 << 14
    """The cells of an average group from which the threads share the groups' intervals."""
    walked_keys: int = 1 << 16
    """The sorted keys whose points are held at once, for an area."""
    sorted_columns_from: int = 512
    """From this many rows, array code is quicker with one column at a time."""
    sorted_labels_from: int = 1 << 13
    """From this many rows, a multilabel column with many positives is sorted whole..."""
    sorted_classes: int = 4
    """...and so is each of up to this many classes."""
    long_slot: int = 512
    """Classes and groups with fewer positives than this, on average, are counted in several copies."""
    long_table: int = 1 << 13
    """A table of more positives than this no longer stays in cache."""
    fitted_alone_from: int = 1 << 13
    """The rows of an average group from which each gets a calibration fit of its own, and not all one together."""
    loop_replicates: int = 256
    """The most in one call of a bootstrap loop."""
    summed_rows: int = 1 << 16
    """The rows that are summed into a bootstrap's blocks at once."""
    replicated_counts: int = 1 << 20
    """The counts, rows times replicates, that array code holds at once."""
    hull_points: int = 1 << 14
    """A curve is pruned on its own device down to this many points, and its hull is then found on the host."""


class Cuda(NamedTuple):
    """``python -m benchmarks.tune`` measures the alternatives for the scan's launches."""

    # These two are estimates; ``python -m benchmarks --device cuda worth_a_copy`` measures the first.
    worth_a_copy: int = 1 << 26
    """Below this much work, in float32 scores scanned, host arrays stay on the CPU."""
    worth_starting: int = 1 << 34
    """The same for a process that would load CuPy and start the device for this one job."""

    narrow_columns: int = 32
    """Rows up to this long stay in one thread's registers..."""
    narrow_bytes: int = 96
    """...unless they are contiguous and longer than this."""
    bytes_in_flight: int = 64
    """What a thread of the narrow kernel loads before it computes."""
    lane_vectors: int = 16
    """A team grows until each lane has at most this many 16-byte loads a row."""
    least_team: int = 2
    block_row_bytes: int = 1 << 15
    """From here a whole block takes each row."""
    depth: int = 4
    strided_depth: int = 8
    shared_bytes: int = 24 << 10
    """For the tally's tables."""
    resident: int = 2
    """Blocks that must fit on a multiprocessor, which bounds the registers."""
    waves: int = 4
    """Blocks launched, as a multiple of those that run at once."""

    piece_rows: int = 1 << 30
    staged_bytes: int = 28 << 20
    """The most of a host batch that is on the device at once."""
    pinned_bytes: int = 32 << 20
    """The ring through which host arrays go over."""
    temporary_bytes: int = 48 << 20
    cached_bytes: int = 16 << 20
    """The free device memory that is kept between calls."""
    waiting_rows: int = 1 << 20
    waiting_batches: int = 256
    """Choosing the worst rows waits for the device, so it is put off until either is reached."""
    whole_row_cells: int = 1 << 21
    folded_from: int = 1 << 22
    summed_rows: int = 1 << 22
    fitted_alone_from: int = 1 << 22
    levels_from: int = 1 << 15
    borrowed_from: int = 1 << 15
    dense_pairs_by_row: float = float("inf")
    finished_from: int = 1 << 16
    """Groups and priors take some twenty launches, so smaller totals than this are finished on the host."""
    ranked_from: int = 1 << 13
    """Fewer rows are sorted on the host in less time than the launches take."""


CPU, CUDA = Cpu(), Cuda()
