"""`delaybench leaderboard`."""

import gc
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from delaybench import content
from delaybench.cli import options
from delaybench.cli.help import argument, flag, option
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError, choices
from delaybench.remote.options import RemoteOptions

if TYPE_CHECKING:
    from delaybench.bench.leaderboard.board import Board
    from delaybench.bench.leaderboard.tracks import Track
    from delaybench.bench.stages import OwnPolicy

_ENTRIES, _OURS = Path("benchmarks/results"), Path("benchmarks/leaderboard")  # in a clone
_VERIFY = "To verify an entry"
_SHOWN_FAULTS = 20


@with_remote_options
def leaderboard(
    folders: Annotated[
        list[Path] | None,
        argument(
            "PATH...",
            "Result folders, entry files, or folders of either. "
            "`published`, the default, stands for the published entries; beside yours, for those of the same suites.",
        ),
    ] = None,
    out: Annotated[
        Path | None, option("FOLDER", "Where to write the leaderboard.", default="leaderboard/ in the first folder")
    ] = None,
    suite: Annotated[str | None, option("NAME", "The suite whose conditions the result folders must meet.")] = None,
    check: Annotated[
        bool, flag("--check", "Write nothing, and exit with 1 if an entry is faulty or a page is out of date.")
    ] = False,
    verify: Annotated[
        str | None,
        option(
            "TRACK/ENTRY", "Run some episodes of this entry again, and compare. TRACK/ is optional.", section=_VERIFY
        ),
    ] = None,
    policy: Annotated[
        str | None, option("SOURCE", "The entry's policy, or a folder of its checkpoints.", section=_VERIFY)
    ] = None,
    sample: Annotated[int, option("N", "How many episodes to run again.", section=_VERIFY, min=1)] = 50,
    seed: Annotated[
        int | None, option("N", "The seed that chooses them.", section=_VERIFY, default="a random one", min=0)
    ] = None,
    json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Rank results, and write the leaderboard as a page, as Markdown and as JSON.

    Examples:
        delaybench leaderboard runs/quick
        delaybench leaderboard published runs/entries
        delaybench leaderboard --verify standard-base/smooth
    """
    from delaybench.bench.leaderboard import audit, site
    from delaybench.bench.leaderboard.board import build_board
    from delaybench.bench.leaderboard.tracks import find_tracks
    from delaybench.bench.stages import OwnPolicy

    gc.set_threshold(100_000)  # it makes millions of small objects, and keeps them
    if check and verify:
        raise DelaybenchError("Give --check or --verify, not both.")
    if not verify:
        options.require_used("without --verify", policy=policy, seed=seed is not None)
    given = [path for path in folders or [] if path.exists() or str(path).lower() != "published"]
    published = not folders or len(given) < len(folders)
    ours = _ENTRIES if _in_clone() else content.ROOT / _ENTRIES
    # A submitter needs only the tracks that they enter.
    entered = [ours / track.name for track in find_tracks(given, suite)] if published and given else []
    rivals = [folder for folder in entered if folder.is_dir()] or [ours] * published
    tracks = find_tracks(rivals + given, suite)
    folder = out or _usual_folder(given)
    faults = [fault for track in tracks for fault in audit.audit(track)]
    if check:
        faults = faults or [fault for track in tracks for fault in audit.against_traces(track)]
        built = bool(out or folder == _OURS or folder.exists())
        faults = faults or (site.stale(build_board(tracks), folder) if built else [])
        _report_check(tracks, faults, folder if built else None, json)
    elif faults:
        raise DelaybenchError(_listed(faults))
    elif verify:
        _verify(tracks, verify, OwnPolicy(source=policy, remote=remote) if policy else None, sample, seed, json)
    else:
        board = build_board(tracks)
        site.write_site(board, folder)
        if json:
            print_json(board | {"out": str(folder)})
            return
        entries = [(track.name, entry) for track in tracks for entry in track.entries]
        own = {(track, entry.header.name) for track, entry in entries if not _lies_in(entry.cells[0].source, ours)}
        _print_ranks(board, own if published else set())
        print(f"The page is {folder / site.PAGE}, beside {site.MARKDOWN} and {site.JSON}")


def _lies_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _print_ranks(board: "Board", own: set[tuple[str, str]]) -> None:
    """A submitter is told the ranks of their `own` entries, by track and name, first, and sees only those tracks."""
    from delaybench.bench.leaderboard.shown import in_order
    from delaybench.pages.words import plain

    tracks = [shown for shown in in_order(board) if not own or shown.name in dict(own)]
    views = [(shown, whole) for shown in tracks for whole in shown.wholes()]
    for shown, whole in views:
        for line in whole["standings"]:
            if (shown.name, line["entry"]) in own:
                place = f"{line['rank']} of {len(whole['standings'])} in {shown.title(whole)}"
                print(f"{line['entry']} has rank {place}. It {plain(shown.scale.does(line))}.")
    for shown, whole in views:
        rank, _, *others = map(plain, shown.standing_titles())
        lines = ([plain(cell.in_one_line()) for cell in shown.standing_cells(line)] for line in whole["standings"])
        print_table([rank, shown.title(whole), *others], lines)
        print(f"Ranked only under some filters: {', '.join(whole['unranked'])}\n" if whole["unranked"] else "")


def _usual_folder(given: list[Path]) -> Path:
    """In the user's first folder; for the published entries alone, where a clone keeps it."""
    if own := [path for path in given if path.resolve() != _ENTRIES.resolve() or not _in_clone()]:
        return (own[0] if own[0].is_dir() else own[0].parent) / "leaderboard"
    return _OURS if _in_clone() else Path("leaderboard")


def _in_clone() -> bool:
    """By the working directory, as the delaybench that runs may be an installed copy."""
    return _ENTRIES.is_dir() and Path("delaybench/bench/leaderboard").is_dir()


def _listed(faults: list[str]) -> str:
    more = len(faults) - _SHOWN_FAULTS
    return "\n".join(faults[:_SHOWN_FAULTS] + [f"And {more} more."] * (more > 0))


def _report_check(tracks: "list[Track]", faults: list[str], folder: Path | None, json: bool) -> None:
    entries = [entry for track in tracks for entry in track.entries]
    episodes = sum(len(cell.table) for entry in entries for cell in entry.cells)
    if json:
        print_json({"passed": not faults, "faults": faults, "entries": len(entries), "episodes": episodes})
    elif faults:
        print(f"{_listed(faults)}\nThe check failed.")
    else:
        figures = f"the files in {folder}/ show what they give" if folder else "no leaderboard has been built from them"
        print(f"Passed: the {episodes:,} episodes of the entries are in order, and {figures}.")
    if faults:
        raise typer.Exit(1)


def _verify(
    tracks: "list[Track]", name: str, own: "OwnPolicy | None", sample: int, seed: int | None, json: bool
) -> None:
    from delaybench.bench.leaderboard.verify import verify

    entries = {f"{track.name}/{entry.header.name}": (entry, track) for track in tracks for entry in track.entries}
    named = [key for key, (entry, _) in entries.items() if name.lower() in (key.lower(), entry.header.name.lower())]
    if not named:
        near = [key for key in entries if key.startswith(f"{name.lower().partition('/')[0]}/")]
        raise DelaybenchError(f"No entry is named '{name}'. {choices(name, near or entries)}")
    if len(named) > 1:
        raise DelaybenchError(f"'{name}' is in several tracks. Give one of: {', '.join(named)}.")
    entry, track = entries[named[0]]
    with stdout_to_stderr():
        verdict = verify(entry, track.suite, own, sample, seed)
    if json:
        print_json(asdict(verdict))
    else:
        if verdict.differing:
            print(_listed([f"differs: {episode}" for episode in verdict.differing]), file=sys.stderr)
        print(
            f"{named[0]}: of {verdict.episodes} episodes run again (--seed {verdict.seed}), {verdict.identical} are "
            f"identical and {verdict.same_outcome} end the same way."
            f" {'Passed' if verdict.passed else 'Incomplete' if verdict.agrees else 'Failed'}."
        )
        if not verdict.agrees:
            print("A policy repeats its episodes only if it keeps no state, and draws its noise from request.seed.")
    if not verdict.agrees:
        raise typer.Exit(1)
    if tasks := verdict.tasks_without_weights:
        raise DelaybenchError(
            f"{named[0]} is verified only in part: some checkpoints were not found for {', '.join(tasks)}. "
            "Give the folder that holds them as --policy."
        )
