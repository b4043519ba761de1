"""SAM 2.1 tiny (Ravi et al., 2024): it outlines the object at a prompt, and `video` follows it."""

from trackjax.networks.sam.decoder import segment
from trackjax.networks.sam.encoder import Embedding, embed
from trackjax.networks.sam.image import segment_image
from trackjax.networks.sam.layers import Params

__all__ = ["Embedding", "Params", "embed", "segment", "segment_image"]
