"""A static site that runs the export in the browser. Nothing on it reaches another host."""

import json
import shutil
import subprocess
import tarfile
import tempfile
from functools import partial
from hashlib import sha256
from importlib.resources import files
from io import BytesIO
from pathlib import Path

from firstsight.data.decoding.reading import Reading
from firstsight.errors import FirstsightError
from firstsight.export.onnx_model import exported
from firstsight.model.model import Model
from firstsight.targets.defects import Defects
from firstsight.utils.files import check_new_file, derived, write_together

_RUNTIME = "onnxruntime-web@1.31.1"
# Some web servers do not know .mjs as JavaScript.
_RUNTIME_FILES = {
    "onnxruntime.js": "package/dist/ort.wasm.bundle.min.mjs",
    "onnxruntime.wasm": "package/dist/ort-wasm-simd-threaded.wasm",
}
_OWN_FILES = "index.html", "page.css", "page.js", "firstsight.js"


def write_site(model: Model, folder: Path, force: bool) -> Path:
    """The path of its ONNX file."""
    for name in (*_OWN_FILES, *_RUNTIME_FILES, "model.onnx", "model.json"):
        check_new_file(folder / name, force)
    if any(part.reading not in (None, Reading()) for part in model.extractor.parts):
        raise FirstsightError(
            "This model reads bands or deep images, and a browser cannot open those. Export it "
            "without --web."
        )
    content, target = exported(model), model.target
    manifest = {
        "model": model.identifier,
        "target": target.kind,
        "classes": model.classes,
        "unit": target.stored().get("unit"),
        "threshold": target.threshold if isinstance(target, Defects) else None,
        "decodeSide": model.extractor.decode_side,
        "sha256": sha256(content).hexdigest(),
    }
    site = {name: (files("firstsight.export") / "site" / name).read_bytes() for name in _OWN_FILES}
    site |= {"model.onnx": content, "model.json": json.dumps(manifest).encode()}
    with tarfile.open(fileobj=BytesIO(derived(_RUNTIME, _runtime_files))) as archive:
        site |= {name: _read(archive, member) for name, member in _RUNTIME_FILES.items()}
    write_together(folder, site)
    return folder / "model.onnx"


def _runtime_files() -> bytes:
    """npm fetches the package from the user's own registry, and checks its hash."""
    if not (npm := shutil.which("npm")):
        raise FirstsightError(f"--web needs npm, which comes with Node.js, to fetch {_RUNTIME}.")
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, capture_output=True, text=True, errors="replace")
        if (
            done := run([npm, "pack", _RUNTIME, "--ignore-scripts", "--loglevel=error"])
        ).returncode:
            cause = " ".join(done.stderr.split())[:200]
            raise FirstsightError(f"npm cannot fetch {_RUNTIME}, which --web needs: {cause}")
        kept = BytesIO()
        with (
            tarfile.open(next(Path(folder).glob("*.tgz"))) as package,
            tarfile.open(fileobj=kept, mode="w") as archive,
        ):
            for member in package:
                if member.name in _RUNTIME_FILES.values():
                    archive.addfile(member, package.extractfile(member))
    return kept.getvalue()


def _read(archive: tarfile.TarFile, name: str) -> bytes:
    file = archive.extractfile(name)
    assert file
    return file.read()
