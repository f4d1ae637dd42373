"""/diagnostics: one status for each sensor, one for TF and one for the model."""

import logging
import time
from collections import Counter
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from sparse4d_ros.geometry.scans import SensorReport
from sparse4d_ros.ros.node.inputs import FrameFilter
from sparse4d_ros.ros.node.model_health import SHOWN_FOR_S, ModelHealth
from sparse4d_ros.ros.node.subscriptions import MatchingSubscriber
from sparse4d_ros.sensors.assembler import Assembler
from sparse4d_ros.sensors.cameras.feed import CameraReport, CameraState

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
QUIET_START_S = 2.0  # publishers need a moment to find the node
REPEAT_S = 5.0
POSE_SILENCE_S = 2.0
TRANSPORT_HINT = "it is sent best effort: give its driver the DDS profile (docs/node.md)"
log = logging.getLogger(__name__)


class Diagnostics:
    """Whatever is not OK also goes to the log, again and again while it lasts."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._prefix = node.get_fully_qualified_name().lstrip("/")
        self._started_s: float | None = None
        self._logged_s: dict[str, float] = {}
        self._losses: dict[str, tuple[int, float]] = {}  # by topic: the count, and when it rose
        self._pose_ns: int | None = None
        self._pose_came_s = 0.0

    def publish(self, frames: FrameFilter, health: ModelHealth) -> None:
        assembler, now = frames.assembler, frames.now()
        statuses, no_frames = [], assembler.problem(now)
        for name, report in assembler.cameras(now).items():
            statuses.append(self._camera(name, report, frames.cameras[name], health.left_out(name)))
            if no_frames and report.detail:  # the graph may have shown a better reason
                no_frames = no_frames.replace(report.detail, statuses[-1].message)
        reports = health.sensors()
        statuses += [self._scanner(n, reports.get(n), one) for n, one in frames.scanners.items()]
        statuses += [self._tf(assembler, health, now), self._model(health, no_frames)]
        array = DiagnosticArray(status=statuses)
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
        self._log(statuses)

    def _camera(
        self, name: str, report: CameraReport, source: MatchingSubscriber, unusable: str | None
    ) -> DiagnosticStatus:
        lost = max(report.lost, source.lost)
        hint = f"; {TRANSPORT_HINT}" if source.best_effort else ""
        state, level, message = report.state.value, ERROR, report.detail
        if report.state in (CameraState.WAITING, CameraState.SILENT):
            message = source.problem or message
            if not source.problem and not report.received and hint:
                message = f"every image on {source.topic} is being lost on the way{hint}"
        elif report.state == CameraState.OK and unusable:
            state, message = CameraState.CORRUPT.value, f"{name} ({source.topic}): {unusable}"
        elif report.state == CameraState.OK:
            level, message = OK, "OK"
            if self._is_rising(source.topic, lost):
                level, message = WARN, f"images on {source.topic} are being lost on the way{hint}"
        figures = {
            "state": state,
            "topic": source.topic,
            "reliability": "best_effort" if source.best_effort else "reliable",
            "rate (Hz)": source.rate_hz if report.rate_hz else 0.0,
            "received": report.received,
            "frames without it": report.missed,
            "lost on the way": lost,
        }
        return self._status(f"camera {name}", level, message, figures)

    def _scanner(
        self, name: str, report: SensorReport | None, source: MatchingSubscriber
    ) -> DiagnosticStatus:
        """A lidar, a radar or another detector. The cameras go on without it, so it only warns."""
        weight, share, problem = report or SensorReport(0.0, 0.0, "no frame has been made yet")
        figures = {
            "topic": source.topic,
            "rate (Hz)": source.rate_hz,
            "silent for (s)": source.silence_s,
            "weight": weight,
            "share of updates": share,
        }
        message = f"{name}: {source.problem or problem}" if problem else "OK"
        return self._status(f"sensor {name}", WARN if problem else OK, message, figures)

    def _is_rising(self, topic: str, lost: int) -> bool:
        if lost > self._losses.get(topic, (0, 0.0))[0]:
            self._losses[topic] = lost, time.monotonic()
        return topic in self._losses and time.monotonic() - self._losses[topic][1] < SHOWN_FOR_S

    def _tf(self, assembler: Assembler, health: ModelHealth, now_s: float) -> DiagnosticStatus:
        figures = {
            "base frame": assembler.base_frame,
            "fixed frame": assembler.fixed_frame or "",
            "frames made": assembler.frames_made,
            "frames dropped": _listed(assembler.dropped),
            "restarts": _listed(assembler.restarts),
        }
        ego, problem = assembler.ego, assembler.pose_problem
        if ego.newest_ns != self._pose_ns:
            self._pose_ns, self._pose_came_s = ego.newest_ns, now_s
        if ego.newest_ns and now_s - self._pose_came_s > POSE_SILENCE_S:
            problem = f"the poses of {ego.source} stopped {now_s - self._pose_came_s:.0f} s ago"
        problem = problem or "; ".join(fault for fault in health.faults() if "ego pose" in fault)
        return self._status("tf", ERROR if problem else OK, problem or "OK", figures)

    def _model(self, health: ModelHealth, no_frames: str | None) -> DiagnosticStatus:
        faults = [*health.faults(), *filter(None, [no_frames])]
        figures = health.figures()
        if not faults and figures["idle (s)"] > SHOWN_FOR_S:
            faults = [f"no frame has been made for {figures['idle (s)']:.0f} s"]
        level, message = ERROR if faults else OK, "; ".join(faults) or "OK"
        return self._status("model", level, message, figures)

    def _status(
        self, subject: str, level: bytes, message: str, figures: dict[str, Any]
    ) -> DiagnosticStatus:
        values = [
            KeyValue(key=key, value=f"{value:.2f}" if isinstance(value, float) else str(value))
            for key, value in figures.items()
        ]
        name = f"{self._prefix}: {subject}"
        return DiagnosticStatus(
            level=level, name=name, message=message, hardware_id=self._prefix, values=values
        )

    def _log(self, statuses: list[DiagnosticStatus]) -> None:
        now_s = time.monotonic()
        self._started_s = self._started_s or now_s
        if now_s < self._started_s + QUIET_START_S:
            return
        troubled = [status for status in statuses if status.level != OK]
        for status in troubled:
            if status is not troubled[-1] and status.message in troubled[-1].message:
                continue  # the model's status gathers the reasons why no frames come
            if now_s >= self._logged_s.get(status.name, 0.0) + REPEAT_S:
                self._logged_s[status.name] = now_s
                log.warning(status.message)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{reason}: {count}" for reason, count in counts.items()) or "0"
