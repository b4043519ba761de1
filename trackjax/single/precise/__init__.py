"""The precise tracker: SAM 2.1 on a crop that moves with the target, and the default's heads."""
