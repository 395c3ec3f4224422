"""What a report's results ran under, and what the names in it stand for."""

from collections.abc import Sequence

from delaybench import config
from delaybench.bench.report.comparison import Group
from delaybench.bench.storage import MANIFEST, Result
from delaybench.bench.wording.explanations import method_in_words, profile_in_words, task_in_words
from delaybench.delays.profile import Profile, given_latency_ms
from delaybench.methods.recipe import Recipe
from delaybench.methods.rules import UNCAPPED_IN_WORDS
from delaybench.pages.words import listed, named, term


def recipe_of(result: Result) -> Recipe:
    return config.parse(Recipe, result.manifest.conditions.recipe, f"{result.folder / MANIFEST}: conditions.recipe")


def heading(group: Group, others: Sequence[Group]) -> str:
    """Its task and profile, and whatever else tells it from the `others`."""
    everyone = [_details(each) for each in others]
    telling = [words for i, words in enumerate(_details(group)) if words and len({own[i] for own in everyone}) > 1]
    c = group.results[0].manifest.conditions
    return ", ".join([f"{c.task} under {_profile(group)}", *telling])


def setting(groups: Sequence[Group], episodes: int) -> str:
    """Of groups with the same methods and rules, each of which ran `episodes` in all."""
    manifest = groups[0].results[0].manifest
    c, results = manifest.conditions, [result for group in groups for result in group.results]
    tasks = [named(name, "task") for name in dict.fromkeys(result.manifest.conditions.task for result in results)]
    profiles = [named(name, "profile") for name in dict.fromkeys(map(_profile, groups))]
    told = c.robot == "real" or c.latency == "measured"
    who = "The methods ran the same" if len(groups[0].labels) > 1 else "The method ran"
    sentences = [
        f"{who} {episodes:,} episode{'s' * (episodes != 1)} of {listed(tasks)} {_place(groups[0])}, "
        f"{'and expected' if told else 'under'} the {term('delays')} of {listed(profiles)}.",
        f"The policy observed {'camera images' if c.obs == 'pixels' else f'the {c.obs}'}, "
        f"and gave chunks of {listed(map(str, sorted({r.manifest.conditions.timing['horizon'] for r in results})))} "
        "commands.",
        _horizons(groups),
        c.rules.level is not None and f"All ran on {term('equal terms')}.",
        c.latency == "measured" and "The latency was measured on the wall clock.",
        c.split != "test" and f"The episodes are from the {c.split} seeds.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def explanations(groups: Sequence[Group]) -> dict[str, dict[str, str]]:
    """Kind → name → what it is. Where results use one name for different things, it has each meaning."""
    found: dict[str, dict[str, dict[str, None]]] = {"method": {}, "profile": {}, "task": {}}
    for group in groups:
        first = group.results[0]
        c = first.manifest.conditions
        profile = config.parse(Profile, c.profile, f"{first.folder / MANIFEST}: conditions.profile")
        meanings = [("profile", _profile(group), profile_in_words(profile)), ("task", c.task, task_in_words(c.task))]
        for label, result in zip(group.labels, group.results, strict=True):
            name, own = result.manifest.conditions.method, str(result.manifest.details.get("description", ""))
            meanings.append(("method", label, method_in_words(name, recipe_of(result), own)))
        for kind, name, words in meanings:
            found[kind].setdefault(name, {})[words] = None
    also = " In another section: "
    return {kind: {name: also.join(each) for name, each in names.items()} for kind, names in found.items()}


def _profile(group: Group) -> str:
    name = group.results[0].manifest.conditions.delays
    return name if given_latency_ms(name) is None else f"{name} ms"


def _place(group: Group) -> str:
    manifest = group.results[0].manifest
    if manifest.conditions.robot != "real":
        return "in simulation"
    rehearsed = manifest.details.get("rig", {}).get("simulated_controllers")
    return "in a rehearsal on simulated controllers" if rehearsed else "on real arms"


def _details(group: Group) -> list[str]:
    c, horizons = group.results[0].manifest.conditions, {result.execution_horizon for result in group.results}
    return [
        _place(group),
        group.results[0].calls_in_words() * (len(horizons) == 1),
        f"observing {c.obs}",
        "measured latency" * (c.latency == "measured"),
        "equal terms" * (c.rules.level is not None),
        f"rules {c.rules.version}",
        f"{c.split} seeds" * (c.split != "test"),
        f"seed {c.seed}",
    ]


def _horizons(groups: Sequence[Group]) -> str:
    steps: dict[str, set[int]] = {}
    for group in groups:
        for label, result in zip(group.labels, group.results, strict=True):
            if not result.is_uncapped:
                steps.setdefault(label, set()).add(result.execution_horizon)
    methods: dict[str, list[str]] = {}
    for label, own in steps.items():
        methods.setdefault(f"{' or '.join(map(str, sorted(own)))} steps", []).append(named(label))
    each = (words + f" for {listed(names)}" * (len(methods) > 1) for words, names in methods.items())
    capped = f"The {term('execution horizon')} was {'; '.join(each)}." if steps else ""
    uncapped = any(result.is_uncapped for group in groups for result in group.results)
    return f"{capped} {f'With {UNCAPPED_IN_WORDS}, each method chose when to ask.' * uncapped}".strip()
