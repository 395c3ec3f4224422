"""What a method, a delay profile or a task is, in a sentence or two."""

import re
from pathlib import Path

from delaybench import content
from delaybench.delays.profile import Profile
from delaybench.delays.quantity import mean_ms
from delaybench.errors import MissingPackageError
from delaybench.methods.loading import flat_recipe, load_method
from delaybench.methods.recipe import PART_KEYS, Recipe
from delaybench.pages.words import listed, sentence
from delaybench.tasks.definition import load_task

_VARIANT = re.compile(r"This is ([\w+-]+)")
_PARTS = {
    "schedule": {
        "every": "asks for chunks at even intervals",
        "blocking": "stops the robot during inference",
        "threshold": "asks for a chunk when its queue runs low",
        "refill": "asks for a chunk when little of the last is left",
        "continuous": "asks for chunks without a pause",
        "early": "asks for each chunk early",
        "pace": "stops for inference at each chunk's first slow point",
        "moving-pace": "asks for a chunk at the last one's first slow point",
    },
    "splice": {
        "switch": "switches to each as it arrives",
        "blend": "mixes the old chunk with the new one",
        "fade": "cross-fades between them",
        "ensemble": "averages all that overlap",
        "stepwise": "averages all predictions of each command",
        "smooth": "joins them along the path with the least jerk",
        "gaussian": "blurs each and cross-fades to it",
        "upsampling": "follows a cubic spline through each",
    },
    "compensation": {
        "none": "",
        "low-pass": "filters the commands",
        "lag-lead": "compensates for the arm's lag",
        "correction": "corrects each command with a small network",
        "learnt": "corrects each command with a reflex that was learnt from the policy",
    },
    "playback": {"careful": "", "uniform": "", "freespeed": ""},
    "sampler": {"plain": ""},
    "objective": {"plain": ""},
}


def built_in_method(name: str, recipe: Recipe) -> str | None:
    """Today's description of the shipped recipe with this name and these parts, and of the method that it varies.

    The one whose settings fit best comes first, so that a tuned method is not described as its authors'.
    """
    namesakes = map(flat_recipe, _namesakes(name))
    for shipped in sorted(namesakes, key=lambda shipped: _misfit(shipped, recipe)):
        if (_parts(shipped), shipped.needs()) == (_parts(recipe), recipe.needs()):
            own, other = sentence(shipped.description), _VARIANT.match(shipped.description)
            if not (other and other[1] in content.METHODS.names()):
                return own
            return f"{own} ({other[1]}: {sentence(flat_recipe(other[1]).description)})"
    return None


def runnable_name(name: str, recipe: Recipe) -> str | None:
    """What to give as `--method` to run this very recipe, if it is a shipped one with this name."""
    for path, shortest in _namesakes(name).items():
        if _misfit(flat_recipe(path), recipe)[0]:
            continue
        try:
            whole = load_method(path).recipe
        except MissingPackageError:  # so only the settings that its file states can be compared
            return shortest
        if not _misfit(recipe, whole)[0] and whole.latency_factor == recipe.latency_factor:
            return shortest
    return None


def method_in_words(name: str, recipe: Recipe, own: str = "") -> str:
    """A shipped method by its description, and any other, whatever it is called, by its `own` and its parts."""
    if description := built_in_method(name, recipe):
        return description
    does = [_PARTS[key].get(part, f"uses the {key} {part}") for key, part in _parts(recipe).items()]
    speed = recipe.playback.get("speed", 1)
    does += [f"plays chunks at up to {speed:g} times their pace"] * (speed != 1)
    does += ["samples from zero noise"] * (recipe.sampler.get("temperature") == 0)
    does += ["trains the policy in its own way"] * (recipe.needs() == "retraining")
    return f"{sentence(own)} This method {listed(filter(None, does))}.".strip()


def profile_in_words(profile: Profile) -> str:
    latency_ms, lag_ms = mean_ms(profile.inference.latency_ms), mean_ms(profile.mechanical.lag_ms)
    age_ms, extra_ms = max(map(mean_ms, profile.ages_ms())), profile.drift.extra_latency_ms
    means = f"On average the latency is {latency_ms:.0f} ms, the lag {lag_ms:.0f} ms and the camera age {age_ms:.0f} ms"
    drift = f"During an episode the latency grows by {extra_ms:g} ms" * bool(extra_ms)
    return " ".join(sentence(words) for words in (profile.description, means, drift) if words)


def task_in_words(name: str) -> str:
    if name in content.TASKS.names():
        return sentence(load_task(name).file.description)
    return "This task is not one of delaybench's own."


def _namesakes(name: str) -> dict[Path, str]:
    """The shipped recipes with this name, each with the shortest name that runs it. A method's own file is first."""
    found: dict[Path, str] = {}
    for runnable, path in content.METHODS.all_names().items():
        if path.stem == name:
            found.setdefault(path, runnable)
    return found


def _misfit(shipped: Recipe, recipe: Recipe) -> tuple[int, int]:
    """How many of the settings that `shipped` states are not `recipe`'s; and then, the fewer it states the worse."""
    pairs = [(getattr(shipped, part), getattr(recipe, part)) for part in PART_KEYS]
    training = shipped.training
    pairs += [(training.model_dump(include=training.model_fields_set), recipe.training.model_dump())]
    pairs += [({"brake_s": shipped.brake_s}, {"brake_s": recipe.brake_s})]
    fits = [given.get(key) == value for stated, given in pairs for key, value in stated.items()]
    return fits.count(False), -len(fits)


def _parts(recipe: Recipe) -> dict[str, str]:
    """Their names. A part that gives only settings is the usual one."""
    names = {key: (getattr(Recipe(), key) | getattr(recipe, key))["name"] for key in PART_KEYS}
    return names | {"splice": "switch"} if recipe.splice.get("fade_s") == 0 else names
