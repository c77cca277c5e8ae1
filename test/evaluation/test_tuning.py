import numpy as np
from scoring_scenes import boxes, square, truth

from ctx_perception.evaluation.evidence import Evidence, LabelledFrame, Output, Tally
from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.tuning import safe_threshold, split, tune
from ctx_perception.refiner.settings import RefinerSettings

CAT, STRAY = (square(0), "cat"), (square(200), "cat")
GOOD, FAIR, BAD = (
    boxes((*CAT, 0.8125), (*STRAY, 0.3)),
    boxes((*CAT, 0.5), (*STRAY, 0.6)),
    boxes((*CAT, 0.5), (*STRAY, 0.6), (*STRAY, 0.7)),
)


def labelled(key, versions, stamp_ns=None):
    outputs = [Output(d, np.arange(len(d)), np.ones(len(d), bool)) for d in versions]
    return LabelledFrame("walk", key, "", stamp_ns, False, truth(CAT), outputs)


def tuned(outcome, classes=("cat",)):
    """Tune where `outcome(settings, frame number)` is what refining gives."""

    def run(variants):
        frames = [labelled(f, [FAIR, *(outcome(s, f) for s in variants)]) for f in range(20)]
        return Evidence(["raw", "refined"], [Tally(), Tally()], 20, frames)

    return tune(RefinerSettings(iterations=1, relabel_below=0.4, classes=classes), None, run)


def test_the_fewest_iterations_that_do_best_are_chosen():
    settings = tuned(lambda s, _: GOOD if s.iterations >= 3 else FAIR).settings
    assert (settings.iterations, settings.relabel_below, settings.min_score) == (3, 0.4, 0.812)


def test_labels_of_one_class_do_not_raise_the_threshold_of_the_others():
    tuning = tuned(lambda s, _: GOOD if s.iterations else FAIR, classes=())
    assert "min_score" not in tuning.values()
    assert "79 classes without labelled objects" in tuning.held_out.notes[0]


def test_relabelling_that_hurts_is_turned_down():
    assert (
        tuned(
            lambda s, _: GOOD if s.iterations and not s.relabel_below else FAIR
        ).settings.relabel_below
        == 0
    )


def test_a_model_that_hurts_is_turned_off():
    assert tuned(lambda s, _: BAD if s.iterations else FAIR).settings.iterations == 0


def test_the_held_out_frames_have_no_say():
    held_out = {frame.key for frame in tuned(lambda *_: FAIR).held_out.labelled}
    assert len(held_out) == 10
    assert (
        tuned(
            lambda s, f: GOOD if s.iterations == 5 and f in held_out else FAIR
        ).settings.iterations
        == 1
    )


def test_neighbouring_frames_stay_on_one_side():
    halves = split([labelled(f, [FAIR], (300 + f) * 10**9) for f in range(30)])
    first, second = ({frame.key // 3 for frame in half} for half in halves)
    assert (len(first), len(second), first & second) == (5, 5, set())


def test_the_threshold_keeps_the_people_that_raw_found():
    person, dog = (square(100), "person"), (square(300), "dog")
    labels = [truth(CAT, person, dog)]
    strays = [(square(500, y), "cat", 0.4) for y in (0, 100, 200)]
    raw = match([boxes((*CAT, 0.9), (*person, 0.8), *strays, (*dog, 0.1))], labels)
    refined = match([boxes((*CAT, 0.9), (*dog, 0.8), *strays, (*person, 0.2))], labels)
    assert (safe_threshold(raw, refined, []), safe_threshold(raw, refined, ["person"])) == (
        0.8,
        0.2,
    )
