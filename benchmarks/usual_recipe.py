"""The script that a practitioner would write instead: the peer in the photo benchmarks.

    python benchmarks/usual_recipe.py train FOLDER MODEL_NPZ [--bfloat16]
    python benchmarks/usual_recipe.py predict MODEL_NPZ PHOTO

DINOv2-small through transformers, its last class token, LogisticRegression, and the given
split or a random one.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

REPOSITORY = "facebook/dinov2-small"


def class_tokens(paths: list[Path], dtype: torch.dtype = torch.float32) -> np.ndarray:
    processor = AutoImageProcessor.from_pretrained(REPOSITORY)
    model = AutoModel.from_pretrained(REPOSITORY, dtype=dtype).eval()
    tokens = []
    with torch.inference_mode():
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            pixels = processor(images=images, return_tensors="pt").pixel_values.to(dtype)
            tokens.append(model(pixels).pooler_output.float().numpy().copy())
    return np.concatenate(tokens)


def train(folder: str, output: str, *flags: str) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    paths = sorted(path for path in Path(folder).rglob("*") if path.suffix in (".jpg", ".png"))
    X = class_tokens(paths, torch.bfloat16 if "--bfloat16" in flags else torch.float32)
    y = np.array([path.parent.name for path in paths])
    if (is_test := np.array([path.parents[1].name == "test" for path in paths])).any():
        X_train, X_test, y_train, y_test = X[~is_test], X[is_test], y[~is_test], y[is_test]
    else:
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    model = LogisticRegression(max_iter=1000).fit(X_train, y_train)
    np.savez(output, coef=model.coef_, intercept=model.intercept_, classes=model.classes_, X=X)
    print(f"accuracy {model.score(X_test, y_test):.3f}")


def predict(model_file: str, photo: str) -> None:
    model = np.load(model_file)
    scores = class_tokens([Path(photo)]) @ model["coef"].T + model["intercept"]
    print(model["classes"][scores.argmax()])


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
