import json

from command_line import fail, run
from scoring_scenes import as_coco, boxes, square, truth, write_coco

from ctx_perception.core.frames import Frame
from ctx_perception.studies.out_of_context import plant

OFFICE = [
    ([200, 60, 440, 240], "tv"),
    ([190, 300, 420, 380], "keyboard"),
    ([470, 320, 520, 360], "mouse"),
]
PLAIN = [
    ([60, 250, 240, 400], "zebra"),
    ([260, 260, 420, 400], "zebra"),
    ([420, 30, 600, 390], "giraffe"),
]
NAMES = ("tv", "keyboard", "mouse", "zebra", "giraffe")


def arguments(folder, scenes):
    detections = [boxes(*[(*row, 0.95) for row in scene]) for scene in scenes]
    found, labels = write_coco(
        folder, "scenes", *as_coco(detections, [truth(*s) for s in scenes], NAMES)
    )
    return "analyze", "out-of-context", found, "--labels", labels, "--train-labels", labels


def test_a_plant_keeps_its_share_of_the_image_and_takes_a_seat():
    donor = Frame(1, boxes((square(10, 20), "cat", 0.8)), (100, 100))
    host = Frame(2, boxes((square(0), "car", 0.9), (square(90), "bus", 0.7)), (200, 400))
    scene = plant(donor, 0, host, instead_of=0).detections
    assert (scene.best_labels.tolist(), scene.best_scores.tolist()) == (["bus", "cat"], [0.7, 0.8])
    assert scene.boxes_xyxy[1].tolist() == [20, 80, 120, 280]


def test_a_zebra_in_an_office_stands_out(capsys, tmp_path):
    command = *arguments(tmp_path, [OFFICE, PLAIN] * 6), "--json", "--report", tmp_path / "o.html"
    hosts = json.loads(run(capsys, *command).out)["hosts"]
    assert hosts["any"]["plants"] == 36
    assert hosts["absent"]["co-occurrence AUC"] == 100
    assert hosts["absent"]["fit AUC"] > 90
    assert hosts["absent"]["neighbour count AUC"] == 50


def test_objects_without_company_cannot_be_planted(capsys, tmp_path):
    assert "several right boxes" in fail(capsys, *arguments(tmp_path, [OFFICE[:1]] * 30))
