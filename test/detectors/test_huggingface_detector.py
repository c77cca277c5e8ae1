"""A small DETR with random weights, through each path, against transformers' own forward pass."""

import cv2
import numpy as np
import pytest
import torch
import transformers
from skimage import data

from ctx_perception.core.errors import ModelError
from ctx_perception.detectors import huggingface
from ctx_perception.detectors.base import corners
from ctx_perception.detectors.hub_sizing import Sizing
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.runtime import devices
from ctx_perception.runtime.pretrained import from_pretrained

NAMES = ["N/A", "cup", "vase", "N/A", "bowl", "fork", "knife", "spoon"]
PHOTO = data.coffee()
# Scales to the input without rounding, which random weights would magnify.
DOUBLED = PHOTO[100:300, 150:390].repeat(2, axis=0).repeat(2, axis=1)


def save_detr(folder, kind="Detr", model_class="ForObjectDetection"):
    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 16, 32], depths=[1] * 4, out_features=["stage4"]
    )
    config = getattr(transformers, f"{kind}Config")(
        backbone_config=resnet, d_model=32, num_queries=12, id2label=dict(enumerate(NAMES)),
        encoder_layers=1, decoder_layers=2, encoder_ffn_dim=32, decoder_ffn_dim=32,
        encoder_attention_heads=2, decoder_attention_heads=2,
    )  # fmt: skip
    model = getattr(transformers, kind + model_class)(config).eval()
    with torch.no_grad():
        for name, values in model.state_dict().items():
            if "running_mean" in name:
                values.normal_(0, 0.1)
            elif "running_var" in name or (values.ndim == 1 and "weight" in name):
                values.uniform_(0.5, 1.5)
            elif values.ndim > 1:
                values.normal_(0, 1 if "embeddings" in name else 1.4 * values[0].numel() ** -0.5)
    model.save_pretrained(folder)
    transformers.DetrImageProcessor().save_pretrained(folder)
    return model


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detr")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path_factory.mktemp("cache")))
        settings = DetectorSettings(
            detector=str(folder), device="cpu", precision="fp32", input_size=240, threads=1
        )
        yield settings, save_detr(folder)


def assert_like_stock(found, model, photo, tolerance, sigmoid=False):
    height, width = photo.shape[:2]
    scale = 240 / max(width, height)
    small = cv2.resize(photo, (round(width * scale), round(height * scale)))
    inputs = transformers.DetrImageProcessor(do_resize=False)(small, return_tensors="pt")
    with torch.no_grad():
        output = model(**inputs)
    scores = (output.logits.sigmoid() if sigmoid else output.logits.softmax(-1))[0].numpy()
    centres, sizes = np.hsplit(output.pred_boxes[0].numpy(), 2)
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)
    assert found.labels.shape == (12, 5) and "N/A" not in found.labels
    assert np.ptp(boxes, axis=0).max() > 10 * tolerance  # or any query would match any other
    for box, labels, got in zip(found.boxes_xyxy, found.labels, found.scores, strict=True):
        errors = np.abs(boxes - box / (width, height, width, height)).max(axis=1)
        assert errors.min() < tolerance
        wanted = {name: scores[errors.argmin(), i] for i, name in enumerate(NAMES) if name != "N/A"}
        named = [(wanted[label], score) for label, score in zip(labels, got, strict=True) if label]
        np.testing.assert_allclose(*zip(*named, strict=True), atol=tolerance)
        assert got[0] == pytest.approx(max(wanted.values()), abs=tolerance)


def test_one_export_serves_images_of_any_size(detr):
    settings, model = detr
    assert huggingface.load_offline(settings) is None
    assert "PyTorch" not in load_detector(settings).description
    detector = huggingface.load_offline(settings)
    for photo in (PHOTO[:, :450], PHOTO[:, :173], PHOTO[:99, :120]):
        assert_like_stock(detector.detect(photo), model, photo, 1e-4)
    assert len(detector.detect(PHOTO[:1, :1])) == len(detector.detect(PHOTO[:2])) == 12


@pytest.mark.parametrize(("half", "tolerance"), [(False, 1e-4), (True, 5e-3)])
def test_the_gpu_program_run_on_the_cpu(detr, half, tolerance):
    settings, model = detr
    found = huggingface.in_torch(settings, "cpu", half).detect(DOUBLED)
    assert_like_stock(found, model, DOUBLED, tolerance)


def test_the_gpu_program_never_reads_a_tensor_on_the_host(detr):
    """A CUDA graph cannot record that. Meta tensors have no values, so they fail too."""
    from ctx_perception.detectors import hub_networks, torch_runner

    model, normalise, sizing = hub_networks.load(detr[0].detector)
    network = hub_networks.assemble(model, normalise, sizing, half=True).to("meta")
    image = torch.zeros(720, 1280, 3, dtype=torch.uint8, device="meta")
    rows = network(torch_runner.resize(image, (640, 360)))
    assert rows.shape == (12, 14) and rows.dtype == torch.float32


@pytest.mark.skipif(devices.torch_device("auto") == "cpu", reason="needs a CUDA device")
def test_cuda_graphs_follow_the_image(detr):
    settings, model = detr
    detector = huggingface.in_torch(settings, "cuda:0")
    for left in range(0, 300, 50):
        photo = np.roll(DOUBLED, left, axis=1)
        assert_like_stock(detector.detect(photo), model, photo, 5e-3)


def test_a_model_that_scores_each_class_alone(detr, tmp_path):
    model = save_detr(tmp_path, "ConditionalDetr")
    settings = DetectorSettings(detector=str(tmp_path), input_size=240, threads=1)
    found = huggingface.in_torch(settings, "cpu").detect(DOUBLED)
    assert_like_stock(found, model, DOUBLED, 1e-4, sigmoid=True)


@pytest.mark.parametrize(
    ("sizing", "input_size", "size_wh", "input_wh"),
    [
        (Sizing(), 0, (640, 360), (640, 360)),
        (Sizing(stretch_wh=(560, 560)), 0, (560, 560), (560, 560)),
        (Sizing(stretch_wh=(560, 560)), 320, (320, 320), (320, 320)),
        (Sizing(stretch_wh=(640, 640), stride=32), 500, (512, 512), (512, 512)),
        (Sizing(within_wh=(640, 640), stride=32), 0, (640, 352), (640, 352)),
        (Sizing(None, (480, 480), (480, 480), 32), 0, (480, 270), (480, 480)),
        (Sizing(None, (480, 480), (480, 480), 32), 330, (320, 186), (320, 320)),
    ],
)
def test_a_model_gets_the_shape_that_it_was_trained_at(sizing, input_size, size_wh, input_wh):
    assert sizing.sizes((720, 1280, 3), input_size) == (size_wh, input_wh)


def test_an_rt_detr_that_was_trained_on_padded_images_takes_a_wide_frame(tmp_path):
    torch.manual_seed(0)
    resnet = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=resnet, encoder_in_channels=[16] * 3, encoder_hidden_dim=16, d_model=16,
        decoder_in_channels=[16] * 3, encoder_ffn_dim=16, decoder_ffn_dim=16, decoder_layers=1,
        encoder_attention_heads=2, decoder_attention_heads=2, num_queries=6, num_labels=3,
    )  # fmt: skip
    model = transformers.RTDetrForObjectDetection(config)
    processor = transformers.RTDetrImageProcessor(
        size={"max_height": 320, "max_width": 320},
        do_pad=True,
        pad_size={"height": 320, "width": 320},
    )
    wide = PHOTO[:180, :320]
    inputs = processor(wide, return_tensors="pt")
    with torch.no_grad():
        for module in model.modules():  # as training would, or every query ties with the others
            if isinstance(module, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(module.weight)
        output = model.eval()(**inputs)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    settings = DetectorSettings(detector=str(tmp_path), min_score=0, threads=1)
    found = huggingface.in_torch(settings, "cpu").detect(wide.repeat(2, axis=0).repeat(2, axis=1))
    scores, order = output.logits[0].sigmoid().amax(1).sort(descending=True)
    boxes = corners(output.pred_boxes[0, order].numpy()) * 640  # the padded square, in our pixels
    np.testing.assert_allclose(found.best_scores, scores, atol=1e-4)
    np.testing.assert_allclose(found.boxes_xyxy, boxes.clip(0, (640, 360) * 2), atol=0.05)
    assert (found.boxes_xyxy[:, 3] < 360).any()


def test_a_model_without_its_head_is_refused(tmp_path):
    save_detr(tmp_path, model_class="Model")
    with pytest.raises(ModelError, match="not a trained object detector"):
        huggingface.in_torch(DetectorSettings(detector=str(tmp_path)), "cpu")


def test_the_hub_is_asked_only_for_what_is_not_on_disk_and_a_failure_gives_the_remedy():
    class Offline:
        @staticmethod
        def from_pretrained(name, local_files_only=False):
            if name == "on/disk" and local_files_only:
                return "model"
            raise OSError("no route")

    assert from_pretrained(Offline, "on/disk") == "model"
    with pytest.raises(ModelError, match=r"Cannot download a/b: no route.*hf download a/b"):
        from_pretrained(Offline, "a/b")


def test_asking_for_a_gpu_that_is_not_there_is_an_error():
    with pytest.raises(ModelError, match="set device to cpu"):
        load_detector(DetectorSettings(device="cuda:99"))
