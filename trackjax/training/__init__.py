"""Making filter banks and weights from footage."""
