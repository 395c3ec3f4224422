"""`delaybench serve`."""

from typing import Annotated

from delaybench.cli.help import argument, flag, option
from delaybench.cli.output import stdout_to_stderr
from delaybench.errors import DelaybenchError
from delaybench.remote.options import DEFAULT_PORT, LOOPBACK, MAX_HORIZON, is_server


def serve(
    source: Annotated[str | None, argument("POLICY", "A checkpoint's name or path, or module:factory.")] = None,
    policy: Annotated[str | None, option("SOURCE", "Another way to give POLICY.")] = None,
    host: Annotated[str, option("ADDRESS", "Where to listen. 0.0.0.0 lets other machines in.")] = LOOPBACK,
    port: Annotated[int, option("N", "The port. 0 takes any free one.", min=0, max=65535)] = DEFAULT_PORT,
    allow_anyone: Annotated[bool, flag("--allow-anyone", "Let other machines in although no key is set.")] = False,
    horizon: Annotated[
        int | None, option("TICKS", "The chunk length of a policy that does not declare it.", min=1, max=MAX_HORIZON)
    ] = None,
) -> None:
    """Serve a policy over a websocket, in openpi's protocol, and print its address.

    If DELAYBENCH_API_KEY is set, clients must send that key. To let other machines in, you need to set one.

    Examples:
        delaybench serve Handover-base
        delaybench serve my_module:make_policy --horizon 20 --port 9000
    """
    from delaybench.bench.policies import checkpoint_digest, checkpoint_path, load_policy
    from delaybench.control.policy import spec_of
    from delaybench.experiment.requests import with_horizon
    from delaybench.remote.server import check_host, serve_until_interrupted, serving

    if source and policy:
        raise DelaybenchError("The policy is given twice. Leave out --policy.")
    source = source or policy
    if not source or is_server(source):
        raise DelaybenchError("Name what to serve: a checkpoint, or module:factory.")
    check_host(host, allow_anyone)
    path = checkpoint_path(source)
    with stdout_to_stderr():
        loaded = load_policy(source)
    spec, identity = with_horizon(spec_of(loaded), horizon, source), checkpoint_digest(path) if path else source
    serve_until_interrupted(serving(loaded, host, port, spec=spec, identity=identity, allow_anyone=allow_anyone))
