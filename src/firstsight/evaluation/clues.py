"""What a file says of where it came from, apart from what its picture shows."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from PIL import ExifTags, Image, JpegImagePlugin

from firstsight.data.decoding.decode import open_header, size_of
from firstsight.data.decoding.dicom import Dicom
from firstsight.data.decoding.opening import opened_image, reader_for
from firstsight.data.samples import FilePart, Sample
from firstsight.errors import UnreadableImage

_STANDARD_TABLE_SUM = 3688  # of libjpeg's table for light, at quality 50
_SCANNER = "Manufacturer", "ManufacturerModelName", "PhotometricInterpretation"


@dataclass(frozen=True)
class Clues:
    width: int = 0
    height: int = 0
    format: str = ""
    quality: int = 0  # of a JPEG
    camera: str = ""
    metadata: str = ""


def clues_of(sample: Sample) -> Clues:
    """From the header alone."""
    source = sample.file if isinstance(sample, FilePart) else sample
    if not isinstance(source, Path | bytes):
        return Clues(*size_of(source) or ())
    with suppress(UnreadableImage), opened_image(source) as (file, start):
        if not (kind := reader_for(start)):
            return _of_photo(open_header(file))
        reader = kind(file, is_first_page=True)
        camera = _scanner(reader) if isinstance(reader, Dicom) else ""
        return Clues(*reader.size, f"{kind.title} of {reader.channels}-band pixels", camera=camera)
    return Clues()


def _of_photo(image: Image.Image) -> Clues:
    form, quality = f"{image.format} in {image.mode}", 0
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        form, quality = f"JPEG in {image.mode}", _quality(image)
        form += ", progressive" if image.info.get("progressive") else ""
    camera = ""
    if block := image.info.get("exif"):  # `getexif` would decode a whole PNG
        with suppress(Exception):  # Pillow's parser raises many kinds
            (tags := Image.Exif()).load(block)
            names = (tags.get(tag, "") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
            camera = " ".join(" ".join(map(str, names)).replace("\0", " ").split())[:60]
    blocks = {"exif": "EXIF", "icc_profile": "a colour profile", "xmp": "XMP"}
    metadata = " and ".join(name for key, name in blocks.items() if image.info.get(key))
    return Clues(*image.size, form, quality, camera, metadata)


def _quality(image: JpegImagePlugin.JpegImageFile) -> int:
    """The setting of libjpeg that gives a table as coarse."""
    percent = 100 * sum(next(iter(image.quantization.values()), ())) / _STANDARD_TABLE_SUM
    return round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _scanner(file: Dicom) -> str:
    """A number, as no text of a DICOM header is passed on."""
    text = " ".join(str(file.header.get(name)) for name in _SCANNER)
    return f"scanner {crc32(text.encode(errors='replace')) % 1000}"
