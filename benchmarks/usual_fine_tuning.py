"""The peer of fine_tuning.py: transformers' DINOv2-small, with every layer trained by AdamW."""

import time

import numpy as np
import torch
from PIL import Image
from transformers import (
    AutoImageProcessor,
    AutoModelForImageClassification,
    get_linear_schedule_with_warmup,
)
from usual_recipe import REPOSITORY

EPOCHS, BATCH, RATE = 3, 16, 2e-5


def after_each_epoch(train, test, size):
    """Seconds of training so far, and the test accuracy. A split is its paths and its labels."""
    torch.manual_seed(0)
    start, classes = time.perf_counter(), np.unique(train[1])
    square = {"height": size, "width": size}
    processor = AutoImageProcessor.from_pretrained(REPOSITORY, size=square, do_center_crop=False)
    model = AutoModelForImageClassification.from_pretrained(REPOSITORY, num_labels=len(classes))

    def pixels(paths, rows):
        images = [Image.open(paths[row]).convert("RGB") for row in rows]
        return processor(images=images, return_tensors="pt").pixel_values

    groups = [{"params": model.dinov2.parameters()}, {"params": model.classifier.parameters()}]
    optimiser = torch.optim.AdamW([groups[0], groups[1] | {"lr": 1e-3}], RATE, weight_decay=0.05)
    steps = EPOCHS * -(-len(train[0]) // BATCH)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    labels, seconds = torch.tensor(np.searchsorted(classes, train[1])), 0.0
    for _ in range(EPOCHS):
        model.train()
        for rows in torch.randperm(len(labels)).split(BATCH):
            batch = pixels(train[0], rows)
            batch = torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, batch.flip(3), batch)
            model(batch, labels=labels[rows]).loss.backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        seconds += time.perf_counter() - start
        with torch.inference_mode():
            batches = (pixels(test[0], rows) for rows in torch.arange(len(test[0])).split(BATCH))
            guesses = torch.cat([model.eval()(batch).logits.argmax(1) for batch in batches])
        yield seconds, float(np.mean(classes[guesses.numpy()] == test[1]))
        start = time.perf_counter()
