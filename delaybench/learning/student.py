"""Fits a reflex to recordings, by ridge regression. A network of the same inputs learnt its few episodes by heart."""

import logging
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import linalg
from scipy.cluster.vq import kmeans2

from delaybench.control.recording import Recording
from delaybench.control.reflex import KNOTS, Eye, Memory, Reflex, Student, inputs_of, places_of, recalled
from delaybench.control.scene import distinct_colours
from delaybench.errors import DelaybenchError

MAX_PROMPTS = 32  # that it tells apart
MAX_FEATURES = 500
_EARLIER = 2  # among `AHEAD_S`, by which it corrects early, as smoothing makes it late
_MODELS, _ANSWERS_EACH = 32, 100
_RIDGE = 5.0
_PASSES = 6
_SPREAD = 0.25  # of an input's deviation, that is allowed for beyond what a model has met


@dataclass(frozen=True)
class Lessons:
    """A row for each answer."""

    episodes: np.ndarray  # (A,) str
    prompts: np.ndarray  # (A,) str
    scenes: np.ndarray  # (A, 3, features)
    planned: np.ndarray  # (A, len(AHEAD_S), joints)
    wanted: np.ndarray  # (A, len(KNOTS), joints) the answer less the plan; none for a gripper

    def __getitem__(self, rows: np.ndarray) -> "Lessons":
        return Lessons(*(array[rows] for array in vars(self).values()))


class Course:
    """The lessons in some recordings' files, which are read one at a time."""

    def __init__(self, paths: Sequence[Path]) -> None:
        if not paths:
            raise DelaybenchError("The policy gave no answers to learn from. Try it with `delaybench eval`.")
        self._first = Recording.read(paths[0])
        self.eye = _eye([Recording.read(path) for path in paths[:: max(len(paths) // 12, 1)]])
        parts = [self._lessons_in(path, paths[0]) for path in paths]
        lessons = Lessons(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        self.lessons = lessons[np.isfinite(lessons.scenes).all(axis=(1, 2))]
        if not len(self.lessons.episodes):
            raise DelaybenchError(f"Every observation in {paths[0].parent} holds NaN in {', '.join(self.eye.vectors)}.")

    def _lessons_in(self, path: Path, first_path: Path) -> Lessons:
        own, first = Recording.read(path), self._first
        if (own.dt_s, own.joints, own.grippers.tolist()) != (first.dt_s, first.joints, first.grippers.tolist()):
            raise DelaybenchError(f"{path} has another rate or other channels than {first_path.name}. Keep them apart.")
        if lacking := self.eye.lacks({name: values[0] for name, values in own.values.items()}):
            logging.getLogger(__name__).warning("%s is left out, as it lacks %s.", path, lacking)
        memory: Memory = deque()
        features = (
            self.eye.features({name: own.values[name][i] for name in own.values}) for i in range(len(own.times))
        )
        scenes = np.array(
            [recalled(memory, time, now, own.dt_s) for time, now in zip(own.times, features, strict=True)]
        )
        wanted = (own.answers - own.planned)[:, KNOTS + _EARLIER] * ~own.grippers
        episodes = np.full(len(own.asked), own.episode)
        return Lessons(episodes, own.prompts[own.asked], scenes[own.asked], own.planned, wanted)

    def fit(self, lessons: Lessons) -> Reflex:
        counts = Counter(lessons.prompts.tolist())
        prompts = tuple(sorted(counts)) if len(counts) <= MAX_PROMPTS else ("",)
        student = _untaught(lessons)
        reflex = Reflex(
            dt_s=self._first.dt_s, joints=self._first.joints, prompts=prompts, eye=self.eye, student=student
        )
        # What the plan alone foretells would bend every plan, and spoil fine work in a scene that stands still.
        # So that part is kept only as far as the scene explains the answers.
        blind = replace(student, scale=student.scale * (np.arange(len(student.scale)) >= lessons.scenes[0].size))
        prompt = reflex.prompt_of(lessons.prompts)
        (seeing, miss), (unseeing, blind_miss) = (_fitted(each, lessons, prompt) for each in (student, blind))
        kept = max(1 - miss / (blind_miss + 1e-30), 0) ** 2
        return replace(reflex, student=replace(student, weights=seeing - (1 - kept) * unseeing))


def gaps(reflex: Reflex, lessons: Lessons) -> np.ndarray:
    """(A,) how far the plan is from the policy's answer, as the reflex corrects it."""
    offsets, _ = reflex.student.offsets(lessons.scenes, lessons.planned, reflex.prompt_of(lessons.prompts))
    return np.linalg.norm(lessons.wanted - offsets, axis=2).mean(axis=1)


def _eye(recordings: Sequence[Recording]) -> Eye:
    """Of the values that most of them have, but for clocks, which never read the same again, and the robot's own state.

    From that it would learn only to follow its own corrections.
    """
    vectors, colours = {}, {}
    counts = Counter((name, values.shape[1:]) for each in recordings for name, values in each.values.items())
    for name, shape in (key for key, count in counts.items() if count > len(recordings) / 2):
        having = [each for each in recordings if name in each.values and each.values[name].shape[1:] == shape]
        series = [each.values[name] for each in having]
        if len(shape) > 1:
            colours[name] = distinct_colours(np.concatenate([frames[::8] for frames in series]))
        elif not (_is_state(series[0], having[0].states) or all(map(_is_clock, series))):
            vectors[name] = shape[0]
    if not vectors and not colours:
        raise DelaybenchError("The observations hold nothing but the robot's state. A reflex needs images or poses.")
    if sum(vectors.values()) > MAX_FEATURES or len(colours) > 8:
        raise DelaybenchError(f"A reflex takes up to 8 cameras and {MAX_FEATURES} numbers. Give a smaller observation.")
    return Eye(vectors=vectors, colours=colours)


def _is_clock(values: np.ndarray) -> bool:
    steps = np.diff(values, axis=0)
    return bool((steps >= 0).all() and (steps > 0).mean() > 0.8)


def _is_state(values: np.ndarray, states: np.ndarray) -> bool:
    return bool(np.isclose(values[:, :, None], states[:, None], 1e-4, 1e-6).all(axis=0).any(axis=1).all())


def _liveliness(values: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """(n,) the share of (A, n) `values`' variance that lies within episodes. The rest only tells episodes apart."""
    within = sum(np.square(own - own.mean(axis=0)).sum(axis=0) for own in _split(values, episodes)) / len(values)
    variance = values.var(axis=0)
    return np.where(variance > 1e-10 * np.square(values).mean(axis=0), within / (variance + 1e-300), 0)


def _split(values: np.ndarray, episodes: np.ndarray) -> Iterable[np.ndarray]:
    return np.split(values, np.flatnonzero(episodes[1:] != episodes[:-1]) + 1)


def _untaught(lessons: Lessons) -> Student:
    """With its scales, its models' places in the task, and what is usual there."""
    inputs, poses = inputs_of(lessons.scenes, lessons.planned), lessons.planned[:, 0]
    of_scene, of_plan = (_liveliness(values, lessons.episodes) for values in (lessons.scenes[:, 0], poses))
    worth = np.append(np.tile(of_scene, lessons.scenes.shape[1]), np.tile(of_plan, len(KNOTS)))

    place_scale = np.tile(of_plan / (poses.std(axis=0) + 1e-300), 2)
    places = places_of(lessons.planned) * place_scale
    with warnings.catch_warnings(action="ignore"):  # of a cluster that is left empty
        centres, nearest = kmeans2(places, np.clip(len(places) // _ANSWERS_EACH, 1, _MODELS), 20, minit="++", rng=0)
    width = np.sqrt(np.square(places - centres[nearest]).sum(axis=1).mean()) + 1e-9
    none = np.zeros(0)
    student = Student(
        mean=inputs.mean(axis=0),
        scale=worth / (inputs.std(axis=0) + 1e-300) * (inputs.std(axis=0) > 0),
        place_scale=place_scale / width,
        centres=centres[np.unique(nearest)] / width,
        weights=none,
        usual=none,
        strange=none,
        bound=np.quantile(np.abs(lessons.wanted), 0.99, axis=(0, 1)),
    )
    scaled, shares = student.scaled(inputs), student.shares(lessons.planned)
    mean, square = (shares.T @ each / shares.sum(axis=0)[:, None] for each in (scaled, scaled**2))
    student = replace(student, usual=np.array([mean, np.sqrt(np.abs(square - mean**2) + _SPREAD**2)]))
    return replace(student, strange=np.quantile(student.strangeness(scaled, shares), 0.99) + 1e-9)


def _fitted(student: Student, lessons: Lessons, prompt: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights, and their mean miss. Each pass trusts wild answers less, and holds back terms that earned little."""
    terms = student.terms(student.scaled(inputs_of(lessons.scenes, lessons.planned)), prompt)
    shares, wanted = student.shares(lessons.planned), lessons.wanted.reshape(len(terms), -1).astype(np.float32)
    weights = np.zeros((shares.shape[1], terms.shape[1], wanted.shape[1]), np.float32)
    relevance, misses = np.ones(terms.shape[1]), np.linalg.norm(wanted, axis=1)
    for _ in range(_PASSES):
        trust = np.minimum(np.median(misses) / (misses + 1e-30), 1)
        guesses = np.zeros_like(wanted)
        for k, share in enumerate(shares.T):
            rows = np.flatnonzero(share > 0.01)
            roots = np.sqrt(share * trust, dtype=np.float32)[rows, None]
            own = terms[rows] * roots
            gram = own.T @ own + np.diag(_RIDGE / relevance)
            weights[k] = linalg.cho_solve(linalg.cho_factor(gram), own.T @ (wanted[rows] * roots))
            guesses[rows] += share[rows, None] * (terms[rows] @ weights[k])
        misses = np.linalg.norm(wanted - guesses, axis=1)
        sizes = np.linalg.norm(weights, axis=(0, 2)) + 1e-30
        relevance = np.maximum(sizes / sizes.mean(), 1e-3)
    return weights, float(misses.mean())
