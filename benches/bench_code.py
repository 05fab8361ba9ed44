"""A warm sandboxed `execute_code` call, beside the same interpreter started bare."""

from collections.abc import Iterator

from measure import Row, as_an_agent
from scratch import CannotMeasure, Host, program

CODE = "print('hi')"


def run(host: Host) -> Iterator[Row]:
    python = program("python3", "python3")
    with host.session() as session:

        def ours() -> None:
            if (result := session.call("execute_code", code=CODE))["output"] != "hi\n":
                raise CannotMeasure(f"the script gave {result}")

        def theirs() -> None:
            host.spawn(python, "-c", CODE)

        yield from as_an_agent(
            "Warm `execute_code`", "`python3 -c`", ours, theirs, 0.5, max_hurried=1.1
        )
