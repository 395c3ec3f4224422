"""What a ranking says: which method won, and which to use, given how much of the policy one can change."""

from collections.abc import Mapping, Sequence
from typing import Any

from delaybench.bench.wording.scale import JERK, Line, Scale
from delaybench.content import family_of
from delaybench.pages.words import less_or_more, named, term

# A method is held against the first of these that ran.
BASELINES = {"naive": "just switches to each new chunk", "sync": "stops during inference"}
# Whoever can do one of these can do those before it.
NEEDS = {"chunks": "Only chunks", "sampler": "The sampler", "retraining": "Retraining"}
_IF = {
    "chunks": f"If you have only the policy's {term('chunks')}",
    "sampler": f"If you can change its {term('sampler')}",
    "retraining": f"If you can afford {term('retraining')}",
}


def conclusion(lines: Sequence[Line], needs: Mapping[str, str], scale: Scale) -> dict[str, Any]:
    """Of standings, best first, and the key of `NEEDS` of each entry that may be advised.

    Gives a `headline`, the figures behind it as `evidence`, the `baseline`'s name, and `advice` for each need that
    some entry has.
    """
    baseline = next((line for name in BASELINES for line in lines if line["entry"] == name), None)
    headline, evidence = _winner(lines, baseline, scale)
    advice = _advice(lines, needs, baseline, scale) if len(lines) > 1 and _does_the_job(lines[0], scale) else []
    return {"headline": headline, "evidence": evidence, "advice": advice, "baseline": baseline and baseline["entry"]}


def _does_the_job(line: Line, scale: Scale) -> bool:
    return scale.scored and (line["score"] > 0 or not scale.is_success)


def _winner(lines: Sequence[Line], baseline: Line | None, scale: Scale) -> tuple[str, str]:
    if not lines:
        return "The methods share no episodes here, so none is ranked.", ""
    first, name = lines[0], named(lines[0]["entry"])
    if len(lines) == 1:
        return f"{name} {scale.does(first)}.", "No other method ran here, so there is nothing to rank it against."
    if not scale.scored:
        unknown = "Success was not marked, so this does not say whether the job was done."
        return f"{name} has the least jerk of {len(lines)} methods.", f"It {scale.does(first)}. {unknown}"
    if not _does_the_job(first, scale):
        return "No method ever succeeded here.", "Low jerk means nothing while the job is not done."
    shared = lines[1]["rank"] == first["rank"]
    other = baseline if baseline and baseline is not first else lines[1]
    who = f"The next method, {named(other['entry'])},"
    if other is baseline:
        who = f"The baseline {named(other['entry'])}, which {BASELINES[other['entry']]},"
    return (
        f"{name} {'shares the first rank among' if shared else 'ranks first of'} {len(lines)} methods.",
        f"It {scale.does(first)}.{scale.at_worst(first)} {who} {scale.does(other, again=True)}.",
    )


def _advice(lines: Sequence[Line], needs: Mapping[str, str], baseline: Line | None, scale: Scale) -> list[Line]:
    advice: list[Line] = []
    usable: list[Line] = []
    for need in NEEDS:
        if not (own := [line for line in lines if needs.get(line["entry"]) == need]):
            continue
        before = usable[0] if usable else None  # the best for whoever can do less
        usable = [line for line in lines if line in usable or line in own]
        best, name = usable[0], named(usable[0]["entry"])
        reason = f"It {scale.does(best)}{_against(best, baseline)}.{scale.at_worst(best)}"
        leader, rival = _most_successful(best, own, scale), _runner_up(usable)
        if rival and rival is not baseline and rival is not leader:
            reason += f" Its highest-ranked rival, {named(rival['entry'])}, {scale.does(rival, again=True)}."
        if leader:
            reason += (
                f" Although {named(leader['entry'])} {scale.does(leader, again=True)}, that lead in {scale.name} is "
                "too small for the ranking to count."
            )
        if not _does_the_job(best, scale):
            verdict, reason = "no method here does the job", "None of them ever succeeded."
        elif best is before:
            verdict = f"still use {name}"
            reason = f"The best method that needs it, {named(own[0]['entry'])}, {scale.does(own[0])}."
        elif before and _close(best, before):
            verdict = f"{name} ranks highest, but {named(before['entry'])} is close"
        else:
            verdict = f"use {name}"
        advice.append({"need": need, "entry": best["entry"], "verdict": f"{_IF[need]}, {verdict}.", "reason": reason})
    return advice


def _against(line: Line, baseline: Line | None) -> str:
    if baseline is None or baseline is line or not (line[JERK] and baseline[JERK]):
        return ""
    return f", which is {less_or_more(1 - line[JERK] / baseline[JERK])} than with {named(baseline['entry'])}"


def _most_successful(best: Line, lines: Sequence[Line], scale: Scale) -> Line | None:
    """Fidelity and jerk decide between like scores, so the first may not have the highest score."""
    top = max(lines, key=lambda line: line["score"])
    return top if top["score"] > best["score"] and scale.figure(top["score"]) != scale.figure(best["score"]) else None


def _runner_up(lines: Sequence[Line]) -> Line | None:
    """The next that is no variant of the first."""
    return next((line for line in lines if family_of(line["entry"]) != family_of(lines[0]["entry"])), None)


def _close(best: Line, other: Line) -> bool:
    """Their intervals overlap in every measure that both have."""
    pairs = [(best[f"{key}_interval"], other[f"{key}_interval"]) for key in ("score", "fidelity", JERK)]
    ends = [pair for ours, theirs in pairs if ours and theirs for pair in ((ours[1], theirs[0]), (theirs[1], ours[0]))]
    return not any(None not in (high, low) and high < low for high, low in ends)
