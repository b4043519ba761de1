import cv2
import numpy as np

from trackjax.filters.bank import FilterBank
from trackjax.viz.bank_picture import bank_png


def test_tiles_keep_their_order_sign_and_colour():
    filters = np.zeros((7, 2, 2, 3))
    filters[6, 0, 1] = [0.01, -0.01, -0.01]
    picture = cv2.imdecode(np.frombuffer(bank_png(FilterBank(filters)), "u1"), cv2.IMREAD_COLOR)
    assert picture[80, 50, ::-1].tolist() == [255, 0, 0]
    assert picture[10, 50].tolist() == picture[120, 20].tolist() == [128] * 3
    assert picture[80, 100].tolist() == [255] * 3
