"""A warm sandboxed `terminal` call, beside a bare bash with no sandbox and no server."""

from collections.abc import Iterator
from functools import partial

from measure import Row, as_an_agent
from scratch import CannotMeasure, Host, Session, program


def run(host: Host) -> Iterator[Row]:
    bash = program("bash", "bash")

    def theirs() -> None:
        host.spawn(bash, "-c", "echo hi")

    with host.session() as session:
        work = "Warm `terminal`, `echo hi`"
        yield from as_an_agent(
            work, "`bash -c`", partial(echo, session), theirs, 1, max_hurried=1.3
        )
    with host.brokered_session() as session:
        work = "Warm `terminal` under the broker"
        yield from as_an_agent(work, "`bash -c`", partial(echo, session), theirs, 2)


def echo(session: Session) -> None:
    if (result := session.call("terminal", command="echo hi"))["output"] != "hi":
        raise CannotMeasure(f"echo gave {result}")
