"""Refining result files and bags."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ctx_perception.core.errors import InputError
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.progress import Progress, silent
from ctx_perception.formats.coco_results import is_results
from ctx_perception.formats.map_files import check_map_file, map_files, named_after, write_maps
from ctx_perception.formats.output import protect_inputs
from ctx_perception.formats.text import is_json
from ctx_perception.jobs.batch import BatchResult, convert_all
from ctx_perception.jobs.refine_results import refine_results
from ctx_perception.jobs.refine_run import CountingRefiner, Inputs, RefineResult
from ctx_perception.models.catalog import model_path
from ctx_perception.parallel.pool import portable
from ctx_perception.refiner.settings import RefinerSettings

log = logging.getLogger(__name__)


def refine_file(
    source: Path | str,
    output: Path | str,
    settings: RefinerSettings | None = None,
    inputs: Inputs | None = None,
    *,
    objects: Path | str | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> RefineResult:
    """Refine a result file or a bag into another. Keywords change single settings.

    refine_file("recording", "refined", class_ids="coco_index", objects="map.json")
    """
    source, output, inputs = Path(source), Path(output), inputs or Inputs()
    settings = replace(settings or RefinerSettings(), **changes)
    extras = inputs.extras.numbered_by(settings.second_class_ids, settings.second_label_file)
    uses_depth = settings.iterations > 0 or not is_json(output)
    inputs = replace(inputs, extras=replace(extras, decode_depth=uses_depth))
    read = [source, *_files_read(settings, inputs)]
    protect_inputs(output, *read)
    if objects:
        if Path(objects).resolve().is_relative_to(output.resolve()):
            raise InputError(f"--objects {objects} would be part of -o {output}. Put it elsewhere.")
        check_map_file(Path(objects), read)
    refine = CountingRefiner(settings, source, output)
    if is_results(source):
        refine_results(source, output, refine, inputs, progress)
    else:
        from ctx_perception.jobs.refine_bags import refine_bag  # rosbags is slow to import

        refine_bag(source, output, refine, inputs, progress)
    result = refine.result
    result.maps = refine.maps.finish()
    if objects:
        if not (result.maps and refine.had_depth):
            log.warning(
                "%s: the map is empty, as it needs a stream with depth and poses: --images and "
                "--depth-dir for a result file, or depth, camera_info and tf in a bag.",
                source.name,
            )
        maps = result.maps or [ObjectMap(frame_id="", objects=[])]
        result.map_files = write_maps(Path(objects), maps, [*read, output])
    return result


def refine_files(
    sources: Sequence[Path],
    output: Path,
    settings: RefinerSettings,
    inputs: Inputs,
    *,
    objects: Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> BatchResult[RefineResult]:
    """Refine one source into `output`, or each of several into that folder.

    With several, each one's map is named after `objects` and its output, as in map.monday.json.
    """
    if len(sources) > 1 or scheduler:
        settings = portable(settings, "model", "label_file", "second_label_file")
        objects = objects and objects.resolve()
        images, image_dir = (path and path.resolve() for path in (inputs.images, inputs.image_dir))
        inputs = replace(
            inputs, images=images, image_dir=image_dir, extras=inputs.extras.absolute()
        )
    map_of = partial(_map_file, objects, len(sources) > 1)
    convert = partial(_refine_one, map_of, settings=settings, inputs=inputs, progress=progress)
    depends_on = settings, inputs, str(objects), *_files_read(settings, inputs)
    return convert_all(
        *(convert, sources, output, depends_on, scheduler, workers, progress),
        gives_json=is_results,
        written_with=partial(_written_maps, map_of),
    )


def _refine_one(
    map_of: Callable[[Path], Path | None], source: Path, output: Path, **options: Any
) -> RefineResult:
    return refine_file(source, output, objects=map_of(output), **options)


def _map_file(objects: Path | None, one_of_several: bool, output: Path) -> Path | None:
    if objects and one_of_several:
        return named_after(objects, output.name.removesuffix(".json"))
    return objects


def _written_maps(map_of: Callable[[Path], Path | None], output: Path) -> list[Path]:
    return map_files(file) if (file := map_of(output)) else []


def _files_read(settings: RefinerSettings, inputs: Inputs) -> list[Path]:
    label_files = settings.label_file, settings.second_label_file
    names = inputs.images, inputs.image_dir, *label_files, model_path(settings.model)
    return [Path(name).expanduser() for name in names if name] + inputs.extras.files()
