import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from trackjax.errors import InputError
from trackjax.io.footage.images import list_images
from trackjax.io.frames import open_frames

COLOUR = np.random.default_rng(0).integers(0, 255, (21, 35, 3), np.uint8)
STACK = np.random.default_rng(1).integers(0, 255, (6, 21, 35), np.uint8)


def images_of(source):
    return np.stack([frame.image for frame in open_frames(source).read()])


@pytest.mark.filterwarnings("ignore:.*skip 95 frames")
def test_images_are_in_numeric_order_and_other_files_are_ignored(tmp_path):
    folder = tmp_path / "mes données 鱼"
    (folder / "3.png").mkdir(parents=True)
    names = ["1.png", "2.PNG", "9.Bmp", "10.png", "100.tif"]
    for level, name in enumerate(names):
        Image.new("L", (5, 7), level).save(folder / name)
    for name in ("Thumbs.db", "._1.png", "notes.txt"):
        (folder / name).write_text("not an image")
    assert [path.name for path in list_images(folder)] == names
    assert images_of(folder)[:, 0, 0, 0].tolist() == [0, 1, 2, 3, 4]
    assert images_of(list_images(folder)[::-2])[:, 0, 0, 0].tolist() == [4, 2, 0]
    assert open_frames(folder).fps is None


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_each_kind_of_pixel_becomes_rgb(tmp_path, mode, suffix):
    image = Image.fromarray(COLOUR).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(images_of(tmp_path / f"a{suffix}"), [image.convert("RGB")])


def test_exif_rotation_is_obeyed(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(COLOUR).save(tmp_path / "plain.jpg")
    Image.fromarray(COLOUR).save(tmp_path / "turned.jpg", exif=exif)
    plain, turned = (images_of(tmp_path / f"{name}.jpg")[0] for name in ("plain", "turned"))
    np.testing.assert_array_equal(turned, np.rot90(plain, -1))


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", "u2"), (".tif", "u2"), (".tif", "f4")])
def test_deep_images_share_one_scale(tmp_path, suffix, dtype):
    for index, level in enumerate((100, 1100, 4100)):
        cv2.imwrite(str(tmp_path / f"{index}{suffix}"), np.full((9, 9), level, dtype))
    assert images_of(tmp_path).mean((1, 2, 3)).tolist() == [0, 64, 255]
    assert next(open_frames(tmp_path).read(slice(1, 2))).image.mean() == 64


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
def test_a_cut_image_names_its_frame_after_the_good_ones(tmp_path, suffix):
    for index in range(4):
        Image.fromarray(COLOUR).save(tmp_path / f"{index}{suffix}")
    broken = tmp_path / f"2{suffix}"
    broken.write_bytes(broken.read_bytes()[:-300])
    source, good = open_frames(tmp_path), []
    with pytest.raises(InputError, match=f"frame 2: .*2{suffix}"):
        good.extend(frame.index for frame in source.read())
    assert good == [0, 1]
    assert [frame.index for frame in source.sample(4)] == [0, 1, 3]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"compression": "lzw"},
        {"bigtiff": True, "byteorder": ">"},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"imagej": True, "metadata": {"axes": "TYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "metadata": {"axes": "TYX"}, "truncate": True},
    ],
    ids=str,
)
def test_every_page_of_a_tiff_is_a_frame(tmp_path, options):
    path = tmp_path / "a.TIF"
    tifffile.imwrite(path, STACK, **options)
    np.testing.assert_array_equal(images_of(path)[..., 1], STACK)


def test_a_tiff_written_page_by_page_in_planes(tmp_path):
    for image in (COLOUR, ~COLOUR):
        planes = np.moveaxis(image, 2, 0)
        tifffile.imwrite(
            tmp_path / "a.tif", planes, append=True, photometric="rgb", planarconfig="separate"
        )
    np.testing.assert_array_equal(images_of(tmp_path / "a.tif"), [COLOUR, ~COLOUR])


@pytest.mark.parametrize("axes", ["TCYX", "TZYX", "CYX"])
def test_a_tiff_with_other_axes_names_them(tmp_path, axes):
    data = np.zeros((5, 2, 8, 8)[-len(axes) :], np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, metadata={"axes": axes})
    with pytest.raises(InputError, match=f"axes {axes} .*(channel|depth) 2"):
        open_frames(tmp_path / "a.tif")


@pytest.mark.parametrize("layout", ["imagej", "shaped", "page by page"])
def test_a_cut_tiff_names_the_frame(tmp_path, layout, caplog):
    path = tmp_path / "a.tif"
    if layout == "page by page":
        for page in STACK:
            tifffile.imwrite(path, page, append=True, metadata=None)
    else:
        tifffile.imwrite(path, STACK, imagej=layout == "imagej", metadata={"axes": "TYX"})
    data = path.read_bytes()
    path.write_bytes(data[: data.index(STACK[3].tobytes()) + STACK[3].size])
    good = []
    with pytest.raises(InputError, match="cut short or damaged at frame 4"):
        good.extend(frame.image[..., 0] for frame in open_frames(path).read())
    np.testing.assert_array_equal(good, STACK[:4])
    assert not caplog.records


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("content", [b"", b"some text", b"II*\0\x08\0\0\0"])
def test_a_file_that_is_no_image_is_refused_at_once(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged, or is not"):
        open_frames(tmp_path / name)


@pytest.mark.parametrize(("pages", "big"), [(2, False), (150, True)])
def test_a_tiff_whose_pages_form_a_loop_is_refused(tmp_path, pages, big):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.zeros((pages, 8, 8), np.uint8), bigtiff=big, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        first, last_link = tiff.pages.first.offset, tiff.pages.next_page_offset
    with path.open("r+b") as file:
        file.seek(last_link)
        file.write(first.to_bytes(4, "little"))
    with pytest.raises(InputError, match=f"page {pages} is an earlier one"):
        open_frames(path)


def test_a_stack_among_images_is_not_cut_to_one_page(tmp_path):
    tifffile.imwrite(tmp_path / "1.tif", STACK[0])
    tifffile.imwrite(tmp_path / "2.tif", STACK)
    with pytest.raises(InputError, match="a stack of 6 images"):
        images_of(tmp_path)
