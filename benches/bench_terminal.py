"""A warm sandboxed `terminal` call, beside a bare bash with no sandbox and no server."""

from collections.abc import Iterator

from measure import Row, as_an_agent
from scratch import CannotMeasure, Host, program


def run(host: Host) -> Iterator[Row]:
    bash = program("bash", "bash")
    with host.session() as session:

        def ours() -> None:
            if (result := session.call("terminal", command="echo hi"))["output"] != "hi":
                raise CannotMeasure(f"echo gave {result}")

        def theirs() -> None:
            host.spawn(bash, "-c", "echo hi")

        yield from as_an_agent(
            "Warm `terminal`, `echo hi`", "`bash -c`", ours, theirs, 1, max_hurried=1.3
        )
