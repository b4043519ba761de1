import cv2
import jax.numpy as jnp
import numpy as np
import pytest

from trackjax import InputError
from trackjax.io.weights.sam import SAM, load_sam, load_video_sam
from trackjax.networks.sam import embed, segment, segment_image

pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.fixture(scope="module")
def params():
    return load_sam()


def test_a_point_or_a_box_outlines_its_own_shape(params):
    shapes = np.zeros((2, 256, 256), np.uint8)
    cv2.ellipse(shapes[0], (70, 170), (50, 30), 30, 0, 360, 1, -1)
    cv2.fillPoly(shapes[1], [np.array([[140, 30], [240, 50], [180, 130]])], 1)
    image = np.random.default_rng(0).normal(120, 4, (256, 256, 3))
    image += np.einsum("syx,sc->yxc", shapes, [[90, -40, -60], [-70, 20, 90]])
    points = np.float32([[[70, 170], [0, 0]], [[140, 30], [241, 131]]])
    labels = np.array([[1, -1], [2, 3]])

    logits, predicted = segment(params, embed(params, image.astype(np.uint8)), points, labels)

    assert logits.shape == (2, 4, 64, 64) and predicted.shape == (2, 4)
    assert predicted[:, 0].min() > 0.8
    for shape, single in zip(shapes, np.asarray(logits[:, 0]), strict=True):
        mask = cv2.resize(single, (256, 256)) > 0
        assert (mask & shape).sum() / (mask | shape).sum() > 0.9


@pytest.mark.slow
def test_any_shape_of_grey_or_rgb_in_bytes_or_floats_gives_the_same_mask(params):
    shape = cv2.ellipse(np.zeros((75, 190), np.uint8), (130, 40), (30, 18), 20, 0, 360, 1, -1)
    grey = (np.random.default_rng(0).normal(70, 4, shape.shape) + 120 * shape).astype(np.uint8)
    rgb = grey[..., None].repeat(3, -1)
    first, *others = (
        np.asarray(segment_image(params, image, [[[130, 40]]], [[1]], side=256)[0])
        for image in (rgb, rgb / 255)
    )
    assert first.shape == (1, 4, 75, 190)
    mask = first[0, 0] > 0
    assert (mask & shape).sum() / (mask | shape).sum() > 0.85
    others.append(segment_image(params, grey, [[[130, 40]]], [[1]], side=256)[0])
    np.testing.assert_allclose(others, [first] * 2, atol=0.01)


def test_a_failed_download_names_the_way_round(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"cannot download .*--set=outlines=blobs"):
        load_sam()


@pytest.mark.slow
@pytest.mark.parametrize("side", [256, 384, 512])
def test_it_agrees_with_transformers_on_a_real_frame(params, shared_data, side):
    torch = pytest.importorskip("torch", reason="the comparison needs PyTorch")
    transformers = pytest.importorskip("transformers", reason="the comparison needs transformers")
    clip = cv2.VideoCapture(str(shared_data / "mot" / "PETS09-S2L1" / "video.mp4"))
    image = cv2.resize(cv2.cvtColor(clip.read()[1], cv2.COLOR_BGR2RGB), (side, side))
    points = side * np.float32(
        [[[0.67, 0.34], [0, 0]], [[0.35, 0.45], [0.5, 0.8]], [[0.82, 0.41], [0.88, 0.57]]]
    )
    labels = np.array([[1, -1], [1, 0], [2, 3]])

    config = transformers.Sam2Config.from_pretrained(SAM)
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    model = transformers.Sam2Model.from_pretrained(SAM, config=config).eval()
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        features = model.get_image_embeddings(torch.tensor(pixels).permute(2, 0, 1)[None].float())
        outputs = [
            model(
                image_embeddings=features,
                input_points=torch.tensor(points - 0.5)[None],  # it counts from a pixel's centre
                input_labels=torch.tensor(labels)[None],
                multimask_output=several,
            )
            for several in (False, True)
        ]

    logits, predicted = segment(params, embed(params, image), points, labels)
    np.testing.assert_allclose(logits, np.hstack([o.pred_masks[0] for o in outputs]), atol=1e-3)
    np.testing.assert_allclose(predicted, np.hstack([o.iou_scores[0] for o in outputs]), atol=1e-4)


@pytest.mark.slow
def test_the_video_model_agrees_with_transformers_on_a_real_clip(shared_data):
    pytest.importorskip("transformers", reason="the comparison needs transformers and PyTorch")
    from tests.reference.sam_video import crossing, in_flax, in_transformers

    clip = *crossing(shared_data / "sot" / "dev" / "Crossing"), 4
    logits, presence = zip(*in_transformers(*clip), strict=True)
    ours = list(zip(*in_flax(load_video_sam(), *clip), strict=True))
    np.testing.assert_allclose(ours[0][0], logits[0], atol=1e-3)
    # From here on they differ more, as transformers rounds its remembered maps to bfloat16.
    np.testing.assert_allclose(ours[0], logits, atol=0.03)
    np.testing.assert_allclose(ours[1], presence, atol=0.03)

    rounded = np.array([each for each, _ in in_flax(load_video_sam(jnp.bfloat16), *clip)]) > 0
    true = np.array(logits) > 0
    assert (rounded & true).sum() / (rounded | true).sum() > 0.98
