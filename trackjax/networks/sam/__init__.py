"""SAM 2.1 tiny's image model (Ravi et al., 2024), which outlines the object at a point or box."""

from trackjax.networks.sam.decoder import segment
from trackjax.networks.sam.encoder import Embedding, embed
from trackjax.networks.sam.layers import Params

__all__ = ["Embedding", "Params", "embed", "segment"]
