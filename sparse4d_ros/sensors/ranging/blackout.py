"""When all cameras have stopped, a lidar's turns make the frames, so that tracks live on."""

LEAST_GAP_NS, FIRST_GAP_NS = 200_000_000, 500_000_000


class Blackout:
    """It has begun once a frame is overdue, and the lidar has turned for a frame's gap with no
    image coming. So cameras that are merely slow, or late, are not taken for gone."""

    def __init__(self) -> None:
        self._newest_ns: int | None = None
        self._since_ns: int | None = None  # the first turn that came after the latest image
        self._frame_ns, self._gap_ns = 0, FIRST_GAP_NS

    def note_image(self) -> None:
        self._since_ns = None

    def note_frame(self, stamp_ns: int) -> None:
        if 0 < self._frame_ns < stamp_ns:  # an earlier blackout is not the cameras' rate
            self._gap_ns = max(min(stamp_ns - self._frame_ns, 2 * self._gap_ns), LEAST_GAP_NS)
        self._frame_ns = stamp_ns

    def has_begun(self, lidar_ns: int) -> bool:
        if lidar_ns != self._newest_ns:
            self._newest_ns, self._since_ns = lidar_ns, min(self._since_ns or lidar_ns, lidar_ns)
        is_overdue = lidar_ns - self._frame_ns > 1.8 * self._gap_ns
        return is_overdue and lidar_ns - (self._since_ns or lidar_ns) > 0.95 * self._gap_ns
