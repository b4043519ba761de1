"""Looking ahead over the tracker's rows, with no pixels: joining tracklets into tracks."""
