"""SAM 2.1 tiny's video model on a clip of square crops, as transformers has it and as we do."""

import functools

import cv2
import jax
import numpy as np
import torch
import transformers

from trackjax.io.weights.sam import SAM
from trackjax.networks.sam import embed, video


def crossing(folder):
    """20 crops of OTB's Crossing, which fill the banks of maps and pointers, and the first box."""
    clip = cv2.VideoCapture(str(folder / "video.mp4"))
    images = [cv2.resize(clip.read()[1][110:238, 140:268, ::-1], (256, 256)) for _ in range(20)]
    return np.stack(images), np.float32([[128, 80], [162, 180]])


def load(side, memories):
    config = transformers.Sam2VideoConfig.from_pretrained(SAM)
    config.image_size = config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [side // 16] * 2
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    model = transformers.Sam2VideoModel.from_pretrained(SAM, config=config).eval()
    model.num_maskmem = memories
    return model


def in_transformers(images, corners, memories):
    """Each frame's mask logits and occlusion score."""
    model = load(images.shape[1], memories)
    session = transformers.Sam2VideoInferenceSession(dtype=torch.float32)
    box = {
        "point_coords": torch.tensor(corners - 0.5)[None, None],  # it counts from a pixel's centre
        "point_labels": torch.tensor([[[2, 3]]]),
    }
    session.add_point_inputs(session.obj_id_to_idx(1), 0, box)
    session.obj_with_new_inputs = [1]
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for image in images:
        pixels = ((torch.tensor(image) / 255 - mean) / deviation).permute(2, 0, 1)
        with torch.inference_mode():
            output = model(session, frame=pixels)
        yield output.pred_masks[0, 0].numpy(), output.object_score_logits.item()


def in_flax(params, images, corners, memories):
    """The same."""
    outline, bank = _start(params, embed(params, images[0]), corners, memories)
    yield np.asarray(outline.logits), float(outline.presence)
    for image in images[1:]:
        outline, bank = jax.block_until_ready(_advance(params, embed(params, image), bank))
        yield np.asarray(outline.logits), float(outline.presence)


@functools.partial(jax.jit, static_argnums=3)
def _start(params, embedding, corners, memories):
    outline = video.prompt(params, embedding, corners).pick(0)
    return outline, video.start_bank(params, embedding, outline, memories)


@jax.jit
def _advance(params, embedding, bank):
    outlines = video.recall(params, embedding, bank)
    outline = outlines.pick(outlines.iou.argmax())
    return outline, video.remember(params, embedding, outline, bank)
