"""The commands: their arguments, their help and their exit status."""

import io
import sys
import threading
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from setpoint.cli import listing, render
from setpoint.cli.kubeconfig import default_path, write_declared, write_kubeconfig
from setpoint.cli.output import Part, console, count, print_json, say
from setpoint.cli.session import Session, read_manifest, row_named, split_resource
from setpoint.engine.report import Report
from setpoint.model.errors import BadInput, Problem, SetpointError
from setpoint.model.kind import Power
from setpoint.runtime.settings import Settings

app = typer.Typer(
    help="Keep cloud resources in the state that a YAML file declares.",
    no_args_is_help=True,
    add_completion=False,
    # A pretty traceback can show local variables, and so metadata values.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

File = Annotated[Path, Argument(metavar="FILE", help="A manifest, in YAML or JSON.")]
StackName = Annotated[str, Argument(metavar="STACK")]
Resource = Annotated[str, Argument(metavar="STACK.KEY")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Wait = Annotated[bool, Option(help="Wait for the operations to end.")]
Only = Annotated[list[str] | None, Option(metavar="KEY", help="Just this resource. May be repeated.")]


def _session(as_json: bool) -> Session:
    return Session(Settings.from_environment(), as_json)


def _exit(*reports: Report) -> NoReturn:
    raise typer.Exit(0 if all(report.ok for report in reports) else 1)


@app.command()
def demo() -> None:
    """Show a stack's whole life on the simulated cloud. Needs no account."""
    from setpoint.cli.demo import run_demo

    run_demo()


@app.command()
def validate(files: Annotated[list[Path], Argument(metavar="FILE...")], as_json: AsJson = False) -> None:
    """Check manifests offline, and report every problem."""
    registry, problems, stacks = _session(as_json).registry, list[Problem](), []
    for file in files:
        try:
            manifest = read_manifest(file, registry)
        except BadInput as error:
            problems += error.problems
            continue
        stacks.append({"file": str(file), "stack": manifest.stack, "resources": len(manifest.entries)})
        if not as_json:
            say(f"{file}: stack {manifest.stack} is valid, with {count(len(manifest.entries), 'resource')}.")
    if problems:
        raise BadInput(problems)
    if as_json:
        print_json({"stacks": stacks})


@app.command()
def plan(file: File, as_json: AsJson = False) -> None:
    """Show what an apply would change, and why. Writes nothing."""
    session = _session(as_json)
    _exit(session.plan(read_manifest(file, session.registry)))


@app.command()
def apply(file: File, wait: Wait = True, as_json: AsJson = False) -> None:
    """Bring a stack to the state that its manifest declares."""
    session = _session(as_json)
    manifest = read_manifest(file, session.registry)
    report = session.apply(manifest, wait)
    for line in write_declared(manifest, report, file.parent):
        say(line, stderr=as_json)
    _exit(report)


@app.command()
def status(stack: Annotated[str | None, Argument(metavar="[STACK]")] = None, as_json: AsJson = False) -> None:
    """Show where one stack stands, or all of them."""
    session = _session(as_json)
    reports = session.status(stack)
    if as_json:
        print_json(reports[0].as_json() if stack else {"stacks": [report.as_json() for report in reports]})
    elif stack:
        console().print(render.status(reports[0], session.registry))
    elif reports:
        header: list[Part] = [(title, "bold") for title in ("STACK", "PROJECT", "RESOURCES")]
        rows = [[r.stack.name, r.stack.project or "", render.tally(r.rows)] for r in reports]
        console().print(render.table([header, *rows]))
    else:
        say("No stacks yet. `setpoint apply FILE` makes one.")
    _exit(*reports)


def _set_power(stack: str, power: Power, only: list[str] | None, wait: bool, as_json: bool) -> NoReturn:
    session = _session(as_json)
    _exit(session.command(stack, lambda runtime: runtime.engine.admit.set_power(stack, power, only or ()), wait))


@app.command()
def start(stack: StackName, only: Only = None, wait: Wait = True, as_json: AsJson = False) -> None:
    """Start a stack's resources, dependencies first."""
    _set_power(stack, "on", only, wait, as_json)


@app.command()
def stop(stack: StackName, only: Only = None, wait: Wait = True, as_json: AsJson = False) -> None:
    """Stop a stack's resources, dependants first."""
    _set_power(stack, "off", only, wait, as_json)


@app.command()
def destroy(
    stack: StackName,
    yes: Annotated[bool, Option("--yes", help="Confirm the deletion.")] = False,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Delete what a stack created, and release the rest."""
    if not yes:
        raise BadInput(f"this deletes everything that the stack `{stack}` created. Add --yes to go ahead.")
    _exit(_session(as_json).command(stack, lambda runtime: runtime.engine.admit.destroy(stack), wait))


@app.command("list")
def list_resources(
    kind: Annotated[str, Argument(metavar="KIND")],
    project: str | None = None,
    location: Annotated[str | None, Option("--location", "--zone", help="A zone or region.")] = None,
    managed_zone: str | None = None,
    name: Annotated[str | None, Option(help="Only those with this name.")] = None,
    type_: Annotated[str | None, Option("--type", help="Only record sets of this type.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what exists in the cloud, whoever made it."""
    registry = _session(as_json).registry
    found = listing.existing(registry, kind, {"project": project, "location": location, "managed_zone": managed_zone})
    listing.show(registry, kind, listing.narrowed(found, {"name": name, "type": type_}), as_json)


@app.command()
def kubeconfig(
    resource: Resource,
    path: Annotated[Path | None, Option(help="The default is the first of $KUBECONFIG, or ~/.kube/config.")] = None,
    context: Annotated[str | None, Option(help="The default is the cluster's name.")] = None,
) -> None:
    """Add a cluster to a kubeconfig. It gets no token, and its other contexts are kept."""
    stack, key = split_resource(resource)
    (report,) = _session(False).status(stack)
    row, path = row_named(report, key), path or default_path()
    if row.kind != "gke_cluster":
        raise BadInput(f"`{key}` is a {row.kind}, not a gke_cluster")
    say(f"The context {write_kubeconfig(row.outputs, path.expanduser(), context)} is in {path}.")


@app.command()
def sandbox(
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8787,
    op_seconds: Annotated[float, Option(min=0, help="How long every operation takes.")] = 2.0,
) -> None:
    """Serve the simulated cloud on loopback, until interrupted."""
    from setpoint_sandbox import Sandbox

    try:
        with Sandbox(port=port, op_seconds=op_seconds) as cloud:
            say(f"The sandbox is up. In another shell:\n\n  export SETPOINT_ENDPOINT={cloud.url}\n")
            threading.Event().wait()
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except SetpointError as error:
        problems = error.problems if isinstance(error, BadInput) else [Problem(str(error))]
        for problem in problems:
            say(("error: ", "bold red"), str(problem), stderr=True)
        if "--json" in sys.argv:
            print_json({"errors": [problem.as_json() for problem in problems]})
        sys.exit(2 if isinstance(error, BadInput) else 1)
