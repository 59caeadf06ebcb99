"""PyTorch, which is an extra, and so is imported only when it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from firstsight.errors import import_extra
from firstsight.utils.parallel import thread_count


def pytorch() -> Any:
    return import_extra("torch", "torch", "--fine-tune")


def tensor(array: Any, device: Any) -> Any:
    return pytorch().tensor(np.ascontiguousarray(array, np.float32), device=device)


def as_array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy().astype(float)


def dropout_mask(
    shape: tuple[int, ...], rate: float, random: np.random.Generator | None, device: Any
) -> Any:
    """Factors whose mean is 1. Without `random`, nothing is dropped."""
    return tensor((random.random(shape) >= rate) / (1 - rate), device) if random else 1


def has_fast_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(pytorch().cuda.is_bf16_supported(including_emulation=False))
    found: Any = getattr(pytorch().cpu, "get_capabilities", dict)()  # which older versions lack
    return bool(found.get("amx_bf16") or found.get("avx512_bf16"))


@contextmanager
def our_thread_count() -> Iterator[None]:
    torch = pytorch()
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(before)
