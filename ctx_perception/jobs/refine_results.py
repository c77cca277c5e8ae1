"""Refining a result file."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ctx_perception.core.progress import Progress
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.coco_results import ResultFile, ResultFrame
from ctx_perception.formats.extras import with_extras
from ctx_perception.formats.result_writer import position_fields, write_results
from ctx_perception.formats.sources import open_results
from ctx_perception.formats.text import is_json
from ctx_perception.jobs.refine_run import CountingRefiner, Inputs

log = logging.getLogger(__name__)


def refine_results(
    source: Path, output: Path, refine: CountingRefiner, inputs: Inputs, progress: Progress
) -> None:
    settings = refine.refiner.settings
    numbered = Numbering.of(settings.class_ids, settings.label_file)
    results = open_results(source, inputs.images, inputs.image_dir, numbered, inputs.size_wh)
    if inputs.images and results.unlisted_count:
        log.warning(
            "%d images of %s are not in %s; refining them as stills of unknown size.",
            *(results.unlisted_count, source, inputs.images),
        )
    items = progress(with_extras(results, inputs.extras), "Refining", len(results))
    if is_json(output):
        write_results(output, _refined_rows(results, items, refine))
    else:
        from ctx_perception.jobs.refine_bags import results_to_bag

        results_to_bag((item.frame for item in items), output, refine)
    refine.result.unusable = results.unusable_count


def _refined_rows(
    results: ResultFile, items: Iterable[ResultFrame], refine: CountingRefiner
) -> Iterator[Any]:
    """Yield the kept rows in the input's order, and then the coasted boxes."""
    rows: list[Any] = [None] * len(results.verbatim)
    coasted: list[bytes] = []
    maker = results.row_maker(refine.refiner.class_name)
    for item in items:
        result = refine(item.frame)
        if result.untouched:
            for row in item.rows:
                rows[row] = results.verbatim[row]
            continue
        refined = result.detections
        placed = position_fields(result.boxes_3d, len(refined))
        for source, labels, scores, track, position in zip(
            result.source.tolist(),
            refined.labels.tolist(),
            refined.scores.tolist(),
            refined.ids.tolist(),
            placed,
            strict=True,
        ):
            if source >= 0:
                hypotheses = [p for p in zip(labels, scores, strict=True) if p[0] is not None]
                row = item.rows[source]
                rows[row] = results.rewritten(row, hypotheses, track, maker, position)
        if (new := result.source < 0).any():
            coasted += maker.rows(item.frame.key, refined[new], coasted=True)
    yield from chain((row for row in rows if row is not None), coasted)
