from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest

from avision_ros.explore import ExplorePipeline, ExploreSettings, RegionBackend
from avision_ros.head.head_state import FIXED_CAMERA
from avision_ros.head.pose_source import CameraPose
from avision_ros.io.calibration import Calibration
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import SECOND, Detection, Frame, compute_box_centre

COLOURS = {
    "red": (30, 30, 220),
    "green": (40, 190, 40),
    "yellow": (30, 210, 230),
    "blue": (220, 80, 20),
}
CALIBRATION = Calibration.from_field_of_view(320, 240, 1.1)
FRAME_RATE, WALL_DISTANCE = 15, 1.5


@dataclass
class Ball:
    colour: str
    position: tuple  # x forward, y left, z up
    radius: float = 0.05


class ColourBackend(RegionBackend):
    """Segments by exact colour, and names the colours in `names`."""

    has_top_down_search = True

    def __init__(self):
        self.names = {"red": "red", "green": "green", "yellow": "yellow"}
        self.score, self.queries, self.verification_count, self.changes = 0.99, [], 0, []

    @property
    def labels(self):
        return list(self.names.values())

    def search(self, query):
        self.queries.append(query)
        return self._segment_all(query.frame.image)

    def verify(self, frame, object_id, box):
        self.verification_count += 1
        return replace(self._segment_at(frame.image, compute_box_centre(box), box), id=object_id)

    def segment(self, image, points, _background, box):
        point = points[0] if points else compute_box_centre(box)
        fallback = (int(point[0]), int(point[1]), 8, 8)
        return replace(self._segment_at(image, point, fallback), label=None, score=0.0)

    def start_session(self, label, _seconds, _view_count):
        return ColourSession(self, label)

    def correct(self, label, frame, _object_id, box, sessions):
        self.changes.append(("correct", label, sessions))
        self.names[get_colour(frame.image, box)] = label
        return TeachResult(label, 0)

    def reject(self, label, frame, _object_id, box, _sessions):
        self.changes.append(("reject", label))
        del self.names[get_colour(frame.image, box)]
        return "Rejected."

    def _segment_at(self, image, point, fallback_box):
        found = (d for d in self._segment_all(image) if d.mask[int(point[1]), int(point[0])])
        return next(found, Detection(None, 0.0, fallback_box))

    def _segment_all(self, image):
        detections = []
        for colour, bgr in COLOURS.items():
            count, components, statistics, _ = cv2.connectedComponentsWithStats(
                cv2.inRange(image, bgr, bgr)
            )
            label = self.names.get(colour)
            for index in range(1, count):
                box = tuple(statistics[index, :4].tolist())
                score = self.score if label else 0.0
                detections.append(Detection(label, score, box, components == index))
        return detections


class ColourSession:
    def __init__(self, backend, label):
        self.backend, self.label, self.colours = backend, label, set()

    def add_view(self, frame, _object_id, box, _mask):
        self.colours.add(get_colour(frame.image, box))

    def finish(self):
        self.backend.changes.append(("teach", self.label, self.colours))
        self.backend.names |= dict.fromkeys(self.colours, self.label)
        return TeachResult(self.label, 1, session=len(self.backend.changes), views=(7,))

    def cancel(self):
        self.backend.changes.append(("cancel", self.label))


def get_colour(image, box):
    x, y = map(round, compute_box_centre(box))
    return next((name for name, bgr in COLOURS.items() if tuple(image[y, x]) == bgr), None)


class DelayedExecutor(Executor):
    """Completes each task `frame_count` frames after it was submitted."""

    def __init__(self, frame_count):
        self.frame_count, self.tasks = frame_count, []

    def submit(self, function, *arguments):
        self.tasks.append([self.frame_count, future := Future(), function, arguments])
        return future

    def run_due_tasks(self):
        for task in list(self.tasks):
            task[0] -= 1
            if task[0] <= 0:
                self.tasks.remove(task)
                task[1].set_result(task[2](*task[3]))


class World:
    """Balls before a textured wall, seen by a camera with an exact pose."""

    def __init__(self, *balls, depth=True, latency=0, map_path=None, **settings):
        self.balls, self.has_depth = list(balls), depth
        self.position, self.yaw, self.head = np.zeros(3), 0.0, None
        self.stamp, self.stamp_step = SECOND, SECOND // FRAME_RATE
        self.backend, self.executor = ColourBackend(), DelayedExecutor(latency) if latency else None
        self.pipeline = ExplorePipeline(
            ExploreSettings(**settings), self.backend, self, self.executor, map_path
        )
        noise = np.random.default_rng(0).integers(90, 150, (40, 80), np.uint8)
        self._texture = cv2.cvtColor(cv2.resize(noise, (800, 400)), cv2.COLOR_GRAY2BGR)

    @property
    def camera(self):
        base = np.eye(4)
        base[:3, :3], base[:3, 3] = cv2.Rodrigues(np.array([0, 0, self.yaw]))[0], self.position
        return base @ FIXED_CAMERA

    def get_pose(self, frame, _calibration):
        base = np.eye(4) if self.head else None
        return CameraPose(self.camera, "map", frame.stamp, base, is_persistent=True, head=self.head)

    def project(self, position):
        local = np.linalg.solve(self.camera, (*position, 1))[:3]
        return (CALIBRATION.matrix @ local)[:2] / local[2], local[2]

    def render(self):
        wall = np.array([(0, 0, WALL_DISTANCE), (-0.01, 0, 4), (0, -0.01, 2), (0, 0, 1)])
        homography = CALIBRATION.matrix @ np.linalg.solve(self.camera, wall)[:3]
        image = cv2.warpPerspective(self._texture, homography, (320, 240))
        depth = np.full((240, 320), WALL_DISTANCE, np.float32)
        for ball in sorted(self.balls, key=lambda ball: -self.project(ball.position)[1]):
            pixel, distance = self.project(ball.position)
            if distance > 0.1:
                circle = pixel.round().astype(int).tolist()
                radius = round(CALIBRATION.matrix[0, 0] * ball.radius / distance)
                cv2.circle(image, circle, radius, COLOURS.get(ball.colour, (150, 170, 200)), -1)
                cv2.circle(depth, circle, radius, distance, -1)
        return Frame(image, self.stamp, continues=True, depth=depth if self.has_depth else None)

    def run(self, seconds, update=None):
        """Process frames. `update` is called before each with the fraction of `seconds` passed."""
        frame_count = max(round(seconds * FRAME_RATE), 1)
        for index in range(frame_count):
            if update:
                update((index + 1) / frame_count)
            if self.executor:
                self.executor.run_due_tasks()
            self.stamp += self.stamp_step
            self.step = self.pipeline.step(self.render(), CALIBRATION)
        return self

    def move(self, ball, position, seconds):
        start, end = np.array(ball.position), np.array(position)
        self.run(seconds, lambda t: setattr(ball, "position", start + t * (end - start)))

    def drive_base(self, position, yaw, seconds):
        start, start_yaw = self.position, self.yaw

        def update(t):
            self.position = start + t * (np.array(position) - start)
            self.yaw = start_yaw + t * (yaw - start_yaw)

        self.run(seconds, update)

    def run_request(self, request):
        for _ in range(30 * FRAME_RATE):
            if request.outcome:
                return request.outcome
            self.run(0)
        raise AssertionError(f"The request is still {request.state}.")

    def get_object(self, label):
        (entry,) = [e for e in self.pipeline.objects if e.label == label and e.is_present]
        return entry

    def get_events(self, *kinds):
        events = self.pipeline.scene.map.events
        return [(e.kind, e.label) for e in events if e.kind in (kinds or ("moved", "removed"))]

    def get_labels(self):
        return sorted(d.label for d in self.step.detections if d.label)


@pytest.fixture
def create_world():
    """Takes (colour, position) pairs, and returns the world after its first second."""
    return lambda *balls, **options: World(*(Ball(*b) for b in balls), **options).run(1)


@pytest.fixture
def world(create_world):
    return create_world(("red", (0.8, 0.2, 0)), ("green", (1.0, -0.2, 0.1)))


@pytest.fixture
def create_ball():
    return Ball
