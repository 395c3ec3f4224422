"""The process in which a policy runs. It answers on the connection whose descriptor is its argument."""

import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from delaybench.bench.policies import checkpoint_path, load_policy
from delaybench.control.policy import predict_each, spec_of
from delaybench.errors import DelaybenchError


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end closes, even in the middle of a request
    os._exit(0)


def serve(connection: Connection) -> None:
    sys.path[:], source, remote = connection.recv()
    try:
        policy = load_policy(source, remote, timed=True)
    except (DelaybenchError, OSError) as error:
        connection.send(str(error))
        connection.recv()  # stay until the message has been read
        return
    about = {"trained": getattr(policy, "record", None) if checkpoint_path(source) else None}
    connection.send((spec_of(policy), about | {"identity": str(getattr(policy, "identity", ""))}))
    while True:
        connection.send(predict_each(policy, connection.recv())[0])


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
