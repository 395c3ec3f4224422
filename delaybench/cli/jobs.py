"""Every command, under the job that it serves. A command's module is imported only when it is used."""

from typing import NamedTuple


class Listed(NamedTuple):
    name: str
    function: str  # module:name, in this package
    summary: str


class Job(NamedTuple):
    title: str
    introduction: str
    commands: list[Listed]


ABOUT = (
    "delaybench finds out why a robot that runs an action-chunking policy shakes, cures it, and benchmarks the methods "
    "that cure it."
)
EXAMPLES = """\
delaybench score my_log.csv
delaybench eval --task Handover --policy Handover-base --method smooth --delays 250
delaybench run quick"""

JOBS = [
    Job(
        "Diagnose a log",
        "",
        [
            Listed("score", "score:score", "Say why the robot in a log jerks, and by how much."),
            Listed("identify", "identify:identify", "Measure a robot's lag, inference latency and camera age."),
        ],
    ),
    Job(
        "Cure your robot",
        "The cure goes into your own control loop, as delaybench.Runtime in Python. `score` prints the lines to add.",
        [
            Listed("list", "catalogue:list_content", "List the built-in methods and tasks, and what each needs."),
            Listed("serve", "serve:serve", "Serve a policy over a websocket, in openpi's protocol."),
        ],
    ),
    Job(
        "Benchmark in simulation",
        "",
        [
            Listed("eval", "evaluate:evaluate", "Evaluate one policy with one method under delay."),
            Listed("run", "run:run", "Compare the methods of a suite, training policies as needed."),
            Listed("report", "run:report", "Write a page that compares finished evaluations."),
            Listed("leaderboard", "leaderboard:leaderboard", "Rank results, alone or among the published ones."),
            Listed("check", "check:check", "Fail a CI job if a policy has become worse."),
            Listed("collect", "collect:collect", "Record scripted demonstrations of a task."),
            Listed("train", "train:train", "Train a flow-matching policy on demonstrations."),
            Listed("view", "view:view", "Watch a task or a recorded episode."),
        ],
    ),
    Job(
        "Benchmark on real arms",
        "These are for the Trossen rig. `eval` and `identify` also run on it, with --robot.",
        [
            Listed("robot rehearse", "robot:rehearse", "Try everything on simulated controllers first."),
            Listed("robot init", "robot:init", "Write a rig file to fill in."),
            Listed("robot check", "robot:check", "Check the arms and cameras without moving anything."),
            Listed("robot trials", "robot:trials", "Compare methods in blinded trials."),
            Listed("robot park", "robot:park", "Move the arms to their sleep pose after a stop."),
        ],
    ),
]
