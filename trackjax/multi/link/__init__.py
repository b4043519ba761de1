"""Looking ahead over the default preset's rows, with no pixels: joining tracks and filling gaps.

Raw rows have one row for each frame (`serial` 0) and one for each subtracker seen in it.
"""
