import numpy as np

from slr_video.readers.framing import crop_square


def test_crop_square_resizes_a_fourth_channel_independently():
    frame = np.random.default_rng(0).integers(0, 256, (30, 50, 4), np.uint8)
    square = 40, 10, 36  # it extends past the frame at the top and on the right
    expected = np.dstack(
        [crop_square(frame[..., :3], square, 20), crop_square(frame[..., 3], square, 20)]
    )
    assert np.array_equal(crop_square(frame, square, 20), expected)
    assert not expected[0].any()
