import jax
import numpy as np
import pytest
import safetensors.numpy

from tests.reference import vggm as reference
from trackjax.errors import InputError
from trackjax.gated.vggm import GatedVggM
from trackjax.io.weights import backbone
from trackjax.networks import tiles
from trackjax.networks.convolution import convolve
from trackjax.networks.resnet import ResNet

pytestmark = pytest.mark.usefixtures("full_precision")
CROPS = np.random.default_rng(0).uniform(0, 255, (1, 96, 96, 3)).astype(np.float32)


def random_params(network):
    random = np.random.default_rng(1)

    def draw(like):
        fan_in = like.size / like.shape[-1]
        return random.standard_normal(like.shape, np.float32) * (2 / fan_in) ** 0.5

    return jax.tree.map(draw, jax.eval_shape(network.fresh, jax.random.key(0)))


@pytest.mark.parametrize(
    ("side", "size", "stride", "padding"),
    [(5, 3, 1, 1), (4, 3, 1, 1), (5, 5, 1, 2), (5, 1, 1, 0), (9, 3, 1, 1), (12, 5, 2, 1)],
)
def test_every_form_of_convolution_equals_the_loop(side, size, stride, padding):
    random = np.random.default_rng(0)
    maps, kernel = random.normal(size=(2, side, side, 6)), random.normal(size=(size, size, 6, 4))
    expected = [reference.conv(one, {"kernel": kernel, "bias": 0}, stride, padding) for one in maps]
    result = jax.jit(convolve, static_argnums=(2, 3))(maps, kernel, stride, padding)
    np.testing.assert_allclose(result, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("source", "size"), [("conv2", 3), ("conv1", 5), ("conv3", 1), ("conv4", 3)]
)
def test_vggm_equals_the_numpy_reference(source, size):
    network = GatedVggM(source, size)
    params = random_params(network)
    result = jax.jit(network.apply)({"params": params}, CROPS)
    for got, expected in zip(result, reference.forward(params, CROPS[0], source), strict=True):
        np.testing.assert_allclose(got[0], expected, atol=1e-3 * np.abs(expected).max())


def test_a_fresh_gate_is_zero_and_equals_plain_vggm():
    gated = GatedVggM()
    params = random_params(gated)
    plain = jax.jit(GatedVggM("none").apply)({"params": params}, CROPS).fc7
    apply = jax.jit(gated.apply)
    assert not np.allclose(apply({"params": params}, CROPS).fc7, plain, atol=1)
    params |= gated.fresh(jax.random.key(0), ("gate",))
    np.testing.assert_allclose(apply({"params": params}, CROPS).fc7, plain, atol=1e-3)


def test_an_unknown_gate_is_refused():
    with pytest.raises(InputError, match="gate_source must be one of none, conv1"):
        GatedVggM("conv5")


def test_folded_resnet_equals_convolutions_and_batch_norms():
    tensors = safetensors.numpy.load_file(backbone.fetch_backbone())

    def layer(maps, conv, norm, stride):
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        maps = reference.conv(maps, {"kernel": kernel, "bias": 0}, stride, len(kernel) // 2)
        maps = (maps - tensors[f"{norm}.running_mean"]) / np.sqrt(
            tensors[f"{norm}.running_var"] + 1e-5
        )
        return maps * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]

    image = CROPS[0, :33, :33]
    maps = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    maps = reference.relu(layer(maps, "conv1", "bn1", 2))
    maps = reference.pool(np.pad(maps, [(1, 1), (1, 1), (0, 0)]))
    result = jax.jit(ResNet().apply)({"params": backbone.load_backbone()}, image[None])
    for name in ("layer1.0", "layer1.1", "layer2.0", "layer2.1", "layer3.0", "layer3.1"):
        stride = 2 if name in ("layer2.0", "layer3.0") else 1
        inner = reference.relu(layer(maps, f"{name}.conv1", f"{name}.bn1", stride))
        if stride == 2:
            maps = layer(maps, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        maps = reference.relu(maps + layer(inner, f"{name}.conv2", f"{name}.bn2", 1))
        np.testing.assert_allclose(reference.relu(result[name][0]), maps, atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1), (6, 7), (8, 4)])
def test_tiled_convolution_equals_lax(shape):
    random = np.random.default_rng(0)
    maps, kernel = random.normal(size=(2, *shape, 6)), random.normal(size=(3, 3, 6, 4))
    layout = ("NHWC", "HWIO", "NHWC")
    expected = jax.lax.conv_general_dilated(maps, kernel, (1, 1), "SAME", None, None, layout)
    np.testing.assert_allclose(
        jax.jit(tiles.convolve)(maps, tiles.transform(kernel)), expected, atol=1e-3
    )
