"""Plans the masking study's detector runs, and spreads those that are not done yet."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import CtxError, InputError
from ctx_perception.core.labels import canonical
from ctx_perception.core.progress import Progress, silent
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.evaluation.class_check import check_classes
from ctx_perception.formats.coco_masks import read_masks
from ctx_perception.formats.image_list import Id, find_image
from ctx_perception.formats.labels import read_labels
from ctx_perception.parallel.pool import map_jobs
from ctx_perception.parallel.resume import ResumeCache, fingerprint
from ctx_perception.runtime.cache import cache_dir
from ctx_perception.studies import masking
from ctx_perception.studies.masked_runs import (
    UNMASKED,
    MaskedImage,
    MaskedResult,
    detector_for,
    run_job,
)

log = logging.getLogger(__name__)


class MaskingRun:
    """The labels, masks and images of a study, checked before any detector is loaded."""

    def __init__(
        self,
        labels: Path,
        image_dir: Path,
        wanted: Sequence[str],
        scheduler: str | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> None:
        self._labels = read_labels(labels)
        self._scheduler, self._workers, self._progress = scheduler, workers, progress
        masks = read_masks(self._labels.images)
        self._masked = self._choose(wanted, {name for found in masks.values() for name in found})
        self._jobs: list[MaskedImage] = []
        self._digests: dict[Id, str] = {}
        for image in self._labels.images.images:
            if (path := find_image(image_dir.resolve(), image.file_name)) is None:
                raise InputError(
                    f"{labels} lists the image {image.file_name!r}, which is not in {image_dir}. "
                    "Give the folder that holds every listed image."
                )
            own = masks[image.id]
            masked = (UNMASKED, *(name for name in self._masked if name in own))
            self._jobs.append(MaskedImage(image.id, path, image.size_wh, own, masked))
            self._digests[image.id] = fingerprint(path, own, image.size_wh)

    def study(self, settings: DetectorSettings, min_instances: int) -> masking.Masking:
        results = self._results(settings)
        unmasked: list[Detections] = []
        changed: dict[str, dict[int, Detections]] = {name: {} for name in self._masked}
        for index, job in enumerate(self._jobs):
            for name in job.masked:
                if (found := results[job.image_id, name].boxes) is None:
                    continue
                if name is None:
                    unmasked.append(found)
                else:
                    changed[name][index] = found
        truths = [self._labels.truths[job.image_id] for job in self._jobs]
        check_classes(unmasked, truths, self._labels, settings.detector)
        result = masking.measure(truths, self._labels.classes, unmasked, changed, min_instances)
        if not any(result.ap.values()):
            log.warning("%s finds no labelled object. Do the class names match?", settings.detector)
        return result

    def _results(self, settings: DetectorSettings) -> dict[tuple[Id, str | None], MaskedResult]:
        """Return every run by image and masked class, making those that the cache lacks."""
        names = settings.detector, settings.weights, settings.label_file
        files = [path for name in names if name and (path := Path(name).expanduser()).exists()]
        detector = fingerprint(replace(settings, threads=0), *files)
        cache = ResumeCache(cache_dir() / "masking" / detector, MaskedResult)
        results = {
            (job.image_id, name): saved
            for job in self._jobs
            for name in job.masked
            if (saved := cache.get(self._key(job, name)))
        }
        left = [
            replace(job, masked=missing)
            for job in self._jobs
            if (missing := tuple(n for n in job.masked if (job.image_id, n) not in results))
        ]
        total, to_do = (sum(len(job.masked) for job in jobs) for jobs in (self._jobs, left))
        log.info("%s: %d runs, %d of them already done.", settings.detector, total, total - to_do)
        workers = self._workers
        if left and not (workers or self._scheduler) and detector_for(settings).device != "cpu":
            workers = 1  # a GPU holds one copy of the detector
        if workers != 1:  # a process a core, so one thread each
            settings = replace(settings, threads=settings.threads or 1)
        run = partial(run_job, settings)
        for done in map_jobs(
            run,
            left,
            scheduler=self._scheduler,
            workers=workers,
            description="Images",
            progress=self._progress,
        ):
            if done.result is None:
                raise CtxError(done.error)
            for name, found in zip(done.item.masked, done.result, strict=True):
                results[done.item.image_id, name] = found
                cache.put(self._key(done.item, name), found)
        return results

    def _key(self, job: MaskedImage, masked: str | None) -> str:
        return fingerprint(self._digests[job.image_id], masked)

    def _choose(self, wanted: Sequence[str], seen: set[str]) -> list[str]:
        """Return the classes to mask, as the labels spell them."""
        present = [name for name in self._labels.classes if name in seen]
        spelling = {canonical(name): name for name in present}
        if unknown := [name for name in wanted if canonical(name) not in spelling]:
            raise InputError(
                f"{self._labels.images.path} has no object of the class {unknown[0]!r} to mask. "
                f"It has {', '.join(present)[:1000]}."
            )
        return list(dict.fromkeys(spelling[canonical(name)] for name in wanted)) or present
