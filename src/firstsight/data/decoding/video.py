"""Clips, read by PyAV.

Decoding every frame of a long clip would take longer than all else. But the packets can be listed
without decoding, and a packet is large where something has moved. So a scan decodes key frames, and
then the stretches with the largest packets, until a budget of pixels is spent.
"""

import re
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from firstsight.data import limits
from firstsight.data.decoding.nclx import Nclx
from firstsight.data.decoding.profiles import in_srgb
from firstsight.data.decoding.reader import GLANCE_SIDE, ClipReader
from firstsight.errors import UnreadableImage, import_extra
from firstsight.utils.arrays import spread_over

# Other demuxers, such as those of playlists, open more files and addresses.
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,asf"
_SCANNED_PIXELS = 200 * 1920 * 1080
_MOST_SCANNED, _MOST_KEY_FRAMES = 1200, 24
_IN_STRETCH = 50  # frames of the budget, for each stretch that is tried
_SECONDS_AFTER = 0.7
_NEAR = 0.25  # seconds, by which a packet's time may differ from its frame's
_SHORTEST_SIDE = 720  # to which larger frames are reduced
# By the signs of a, b, c and d in the display matrix.
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


@dataclass
class _Stretch:
    """A key frame, and the frames that need it."""

    start: int  # the key frame's time stamp
    seek_to: int
    frames: int = 1
    largest_packet: int = 0  # after the first
    largest_at: int = 0


class Video(ClipReader):
    title = "video"
    signature = re.compile(
        rb"....ftyp(?!hei|hev|mif|msf|avi[fs]|crx|M4[AB])|....(moov|mdat|wide)"  # MP4 and MOV
        rb"|RIFF....AVI |\x1aE\xdf\xa3|0&\xb2u\x8ef|\0\0\x01\xba"  # AVI, Matroska, WMV, MPEG
        rb"|G@.{186}G.{187}G|....G@.{190}G.{191}G",  # transport streams
        flags=re.DOTALL,
    )
    may_be_deep = False

    def __init__(self, file: BinaryIO, is_first_page: bool = False) -> None:
        self.require_library()
        import av

        # As plain `options`, these crash older PyAV on a file with no list of its streams.
        options = {"format_whitelist": _CONTAINERS}
        opened: Any = av.open(file, "r", container_options=options, metadata_errors="ignore")
        self._container = opened
        weakref.finalize(self, opened.close)  # or its decoder's frames wait for a collection
        stream = opened.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise UnreadableImage("a clip with no pictures that can be decoded")
        self._stream: Any = stream
        self._stream.thread_type = "AUTO"
        self.size = self._stream.width, self._stream.height
        self.nbytes = 3 * prod(self.size)
        if prod(self.size) > limits.FRAME_PIXELS:
            raise UnreadableImage(
                f"frames of more than the limit of {limits.FRAME_PIXELS:,} pixels"
            )
        seconds = (self._container.duration or 0) / av.time_base
        self.frames = self._stream.frames or max(
            1, round(seconds * (self._stream.guessed_rate or 0))
        )

    @staticmethod
    def require_library() -> None:
        import_extra("av", "video", "A clip", UnreadableImage)

    @property
    def channels(self) -> int:
        return 3

    def read(self) -> Image.Image:
        middle = self._stretches[len(self._stretches) // 2]
        return self._picture(next(self._frames_from(middle, is_key_only=True)))

    def glances(self) -> Iterator[tuple[float, np.ndarray]]:
        first, budget = self._stretches[0], min(_MOST_SCANNED, _SCANNED_PIXELS // prod(self.size))
        is_long = sum(stretch.frames for stretch in self._stretches) > budget
        for frame in self._likeliest_frames(budget) if is_long else self._frames_from(first):
            yield self._time(frame.pts), self._as_rgb(frame, GLANCE_SIDE, GLANCE_SIDE)

    def pictures(self, times: Sequence[float]) -> Iterator[Image.Image]:
        starts = [self._time(stretch.start) for stretch in self._stretches]
        frames: Iterator[Any] = iter(())
        current = None
        for place, time in enumerate(times):
            if (number := max(0, bisect_right(starts, time) - 1)) != current:
                wanted = [t for t in times[place:] if bisect_right(starts, t) - 1 <= number]
                is_key_only = wanted == [starts[number]]
                frames = self._frames_from(self._stretches[number], is_key_only, wanted)
                current = number
            if (frame := next((f for f in frames if self._time(f.pts) >= time), None)) is None:
                raise UnreadableImage("truncated clip")
            yield self._picture(frame)

    def _likeliest_frames(self, budget: int) -> Iterator[Any]:
        """Each stretch is decoded to a little past its largest packet."""
        stretches = self._stretches
        moving = [stretch for stretch in stretches if stretch.frames > 1]
        keys = _MOST_KEY_FRAMES if moving else max(_MOST_KEY_FRAMES, budget // 4)
        for number in spread_over(len(stretches), keys).tolist():
            yield from self._frames_from(stretches[number], is_key_only=True)
        for stretch in sorted(moving, key=lambda one: -one.largest_packet)[
            : 1 + budget // _IN_STRETCH
        ]:
            end = self._time(stretch.largest_at) + _SECONDS_AFTER
            for frame in self._frames_from(stretch, wanted=()):
                if (budget := budget - 1) < 0:
                    return
                if self._time(frame.pts) > end:
                    break
                yield frame

    @cached_property
    def _stretches(self) -> list[_Stretch]:
        found: list[_Stretch] = []
        for count, packet in enumerate(self._container.demux(self._stream)):
            if count > limits.FRAMES:  # the header may not say, or may be wrong
                raise UnreadableImage(f"more than the limit of {limits.FRAMES:,} frames")
            stamps = [stamp for stamp in (packet.pts, packet.dts) if stamp is not None]
            if stamps and packet.is_keyframe:
                found.append(_Stretch(stamps[0], stamps[-1]))
            elif found and packet.size:
                found[-1].frames += 1
                if stamps and packet.size > found[-1].largest_packet:
                    found[-1].largest_packet, found[-1].largest_at = packet.size, stamps[0]
        if not found:
            raise UnreadableImage("a clip with no pictures that can be decoded")
        return found

    def _frames_from(
        self, stretch: _Stretch, is_key_only: bool = False, wanted: Sequence[float] | None = None
    ) -> Iterator[Any]:
        """To the clip's end. Away from the `wanted` times, only those that others need."""
        self._container.seek(stretch.seek_to, stream=self._stream)
        has_begun = False
        for packet in self._container.demux(self._stream):
            stamp = packet.dts if packet.pts is None else packet.pts
            has_begun |= packet.is_keyframe and stamp is not None and stamp >= stretch.start
            if not has_begun:  # a seek may land well before
                continue
            time = None if stamp is None else self._time(stamp)
            is_near = wanted is None or time is None or any(abs(time - t) < _NEAR for t in wanted)
            self._stream.codec_context.skip_frame = "DEFAULT" if is_near else "NONREF"
            frames = packet.decode()
            if is_key_only:  # flush, or the decoder would wait for the frames that follow
                frames += self._stream.codec_context.decode(None)
            for frame in frames:
                frame.pts = frame.dts if frame.pts is None else frame.pts
                if frame.pts is not None and frame.pts >= stretch.start:
                    yield frame
            if is_key_only:
                return

    def _time(self, stamp: int) -> float:
        return round(float((stamp - (self._stream.start_time or 0)) * self._stream.time_base), 3)

    def _picture(self, frame: Any) -> Image.Image:
        width, height = frame.width * (self._stream.sample_aspect_ratio or 1), frame.height
        scale = min(1, _SHORTEST_SIDE / min(width, height))
        picture = Image.fromarray(self._as_rgb(frame, ceil(width * scale), ceil(height * scale)))
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = np.sign(np.frombuffer(matrix, np.int32)[:5]).tolist()
            picture = picture.transpose(_TURNS[a, b, c, d]) if (a, b, c, d) in _TURNS else picture
        codec = self._stream.codec_context
        return in_srgb(picture, Nclx(codec.color_primaries, codec.color_trc))

    def _as_rgb(self, frame: Any, width: int, height: int) -> np.ndarray:
        return self._scaler.reformat(
            frame, width, height, "rgb24", interpolation="AREA"
        ).to_ndarray()

    @cached_property
    def _scaler(self) -> Any:
        from av.video.reformatter import VideoReformatter

        return VideoReformatter()
