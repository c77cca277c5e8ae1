"""Evaluating detections: one recording in this process, or many over Dask."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.core.progress import Progress, silent
from ctx_perception.evaluation import tuning
from ctx_perception.evaluation.collect import Reading, Versions, collect
from ctx_perception.evaluation.comparison import Comparison
from ctx_perception.evaluation.evidence import Evidence
from ctx_perception.evaluation.label_check import check_labels, judged_classes
from ctx_perception.evaluation.results import Summary, TuningResult
from ctx_perception.formats.bags.frames import RAW
from ctx_perception.formats.coco_results import is_results
from ctx_perception.formats.sources import has_refined
from ctx_perception.models.catalog import model_path
from ctx_perception.parallel.pool import map_jobs, portable
from ctx_perception.parallel.resume import ResumeCache, fingerprint
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.runtime.cache import cache_dir

log = logging.getLogger(__name__)


def evaluate_files(
    paths: Sequence[Path],
    reading: Reading,
    *,
    refine: bool = False,
    tune: bool = False,
    raw_threshold: float | None = None,
    pool: bool | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> tuple[Summary, Comparison]:
    """Return the figures, and the matched boxes behind them.

    Args:
        paths: Raw detections and then any refined versions of them; or many bags.
        refine: Also refine on the fly, with the settings of `reading`.
        tune: Choose the settings on half of the labelled frames, and report on the other half.
        raw_threshold: Also score raw at this threshold, as it is run today.
        pool: Whether several bags are separate recordings. None decides by what they hold.
    """
    if raw_threshold is not None and not (reading.labels and 0 <= raw_threshold <= 1):
        raise InputError("--raw-threshold is a score from 0 to 1, and needs --labels to judge by.")
    classes = judged_classes(reading)
    run = _Collector(paths, reading, refine or tune, pool, scheduler, workers, progress)
    if not tune:
        comparison = Comparison(
            run.collect([reading.settings] if refine else []), classes, raw_threshold
        )
        return comparison.summary(run.failed), comparison
    if reading.labels is None:
        raise InputError("--tune needs --labels to choose by.")
    if run.versions_given:
        raise InputError("--tune takes raw detections only. Leave the refined files out.")
    tuned = tuning.tune(reading.settings, classes, run.collect)
    comparison = Comparison(tuned.held_out, classes, raw_threshold)
    chosen = TuningResult(tuned.values(), tuned.chosen_on, tuned.trials)
    return comparison.summary(run.failed, chosen), comparison


class _Collector:
    """Collects evidence from the inputs. `failed` says why each broken bag was left out."""

    def __init__(
        self,
        paths: Sequence[Path],
        reading: Reading,
        refines: bool,
        pool: bool | None,
        scheduler: str | None,
        workers: int | None,
        progress: Progress,
    ) -> None:
        self.paths, self.reading = list(paths), reading
        self.scheduler, self.workers, self.progress = scheduler, workers, progress
        self.failed: dict[str, str] = {}
        bags = not any(map(is_results, paths))
        if pool and not bags:
            raise InputError("--pool is for bags. Result files are versions of the same images.")
        on_raw_topic = reading.topic is None or reading.topic.rpartition("/")[2] == RAW
        both = [_holds_both(p) for p in paths] if bags and on_raw_topic and not refines else []
        self.recorded = True in both and False not in both
        self.pooled = len(paths) > 1 and (
            bags and (refines or self.recorded) if pool is None else pool
        )
        self.versions_given = len(paths) > 1 and not self.pooled

    def collect(self, variants: Sequence[RefinerSettings]) -> Evidence:
        if self.pooled or (self.scheduler and not self.versions_given):
            evidence = self._collect_many(variants)
        else:
            versions = self._versions(self.paths[0], variants)
            versions = replace(versions, others=(*versions.others, *self.paths[1:]))
            evidence = collect(versions, self.reading, self.progress)
        evidence.notes += check_labels(evidence.labelled, self.reading, self.paths[0])
        return evidence

    def _versions(self, path: Path, variants: Sequence[RefinerSettings]) -> Versions:
        return Versions(path, (path,) if self.recorded else (), tuple(variants))

    def _collect_many(self, variants: Sequence[RefinerSettings]) -> Evidence:
        if variants:
            Refiner(variants[0])  # a bad model is one error, not one a bag
        paths = dict.fromkeys(path.resolve() for path in self.paths)
        variants = [
            portable(settings, "model", "label_file", "second_label_file") for settings in variants
        ]
        bags = [self._versions(path, variants) for path in paths if str(path) not in self.failed]
        cache = ResumeCache(cache_dir() / "evaluations", Evidence)
        keys = {bag: self._key(bag) for bag in bags}
        done = {bag: saved for bag in bags if (saved := cache.get(keys[bag]))}
        if done:
            log.info(
                "%d of %d bags were evaluated before and have not changed.", len(done), len(bags)
            )
        reading = replace(self.reading, settings=portable(self.reading.settings, "label_file"))
        reading = replace(reading, extras=reading.extras.absolute())
        for job in map_jobs(
            partial(collect, reading=reading),
            [bag for bag in bags if bag not in done],
            scheduler=self.scheduler,
            workers=self.workers,
            description="Bags",
            progress=self.progress,
        ):
            if job.result is None:
                self.failed[str(job.item.raw)] = str(job.error)
            else:
                done[job.item] = job.result
                cache.put(keys[job.item], job.result)
        if not done:
            raise InputError(f"No bag could be evaluated. {next(iter(self.failed.values()))}")
        evidence = Evidence.pooled([done[bag] for bag in bags if bag in done])
        evidence.notes += [f"{path} is left out: {why}" for path, why in self.failed.items()]
        return evidence

    def _key(self, bag: Versions) -> str:
        reading, settings = self.reading, self.reading.settings
        label_files = settings.label_file, settings.second_label_file
        return fingerprint(
            *(bag, settings, reading.topic, reading.image_dir, reading.size_wh),
            bag.raw,
            *(reading.extras, *reading.extras.files()),
            *(name and Path(name).expanduser() for name in label_files),
            reading.labels and reading.labels.digest,
            reading.images and reading.images.path,
            *(model_path(variant.model) for variant in bag.variants),
        )


def _holds_both(path: Path) -> bool | None:
    """None for a broken bag, which is reported when its turn comes."""
    try:
        return has_refined(path)
    except (InputError, OSError):
        return None
