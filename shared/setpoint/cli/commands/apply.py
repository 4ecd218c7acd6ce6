"""`setpoint plan` and `setpoint apply`, of a manifest or of a saved plan."""

import os
from pathlib import Path

from setpoint.cli import consent
from setpoint.cli.commands.kubeconfig import write_declared
from setpoint.cli.manifests import Loaded
from setpoint.cli.session import Session
from setpoint.cli.show.output import say_each
from setpoint.engine.plan.plan import Plan
from setpoint.engine.views.report import Report
from setpoint.model.commands import Apply, Review
from setpoint.model.errors import BadInput
from setpoint.model.manifest import loader, source
from setpoint.model.manifest.entries import Manifest
from setpoint.model.state.stacks import Stack


def is_saved_plan(path: Path) -> bool:
    """Only a regular file is looked into, since a look would use up the beginning of a pipe."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return b'"setpoint_plan"' in file.read(64)


def plan(session: Session, loaded: Loaded, file: Path, reclaim: bool, out: Path | None) -> Plan:
    # A slip such as `--out shop.yaml` must not cost the manifest.
    if out and out.is_file() and out.stat().st_size and not is_saved_plan(out):
        raise BadInput(f"--out {out}: this file exists, and is no saved plan. Choose another name.")
    with session.draft(Apply(action="apply", manifest=loaded.manifest, reclaim=reclaim)) as draft:
        made = session.plan_of(draft)
    if out:
        from setpoint.cli import saved_plan  # Only this command and the apply of its file need the encryption.

        text, folder = source.decoded(loaded.data), str(file.parent.resolve())
        contents = saved_plan.Contents(text, folder, draft.stack.revision.digest, reclaim, made.review.model_dump())
        saved_plan.write(out, made, draft.before, contents, session.settings)
    return made


def apply(session: Session, loaded: Loaded, file: Path, reclaim: bool, yes: bool, wait: bool) -> Report:
    review = None
    if not yes and consent.is_terminal(input_is_manifest=file == Path("-")):
        review = consent.reviewed(session, Apply(action="apply", manifest=loaded.manifest, reclaim=reclaim))
    return _applied(session, loaded.manifest, loaded.data, file.parent, reclaim, review, wait)


def apply_saved(session: Session, file: Path, wait: bool) -> Report:
    """It asks no question, since the plan has been reviewed."""
    from setpoint.cli import saved_plan

    saved = saved_plan.read(file, session.settings)
    with session.runtime() as runtime:
        stack = runtime.engine.state.stacks.get(saved.stack) or Stack(saved.stack)
    contents, review = saved_plan.opened(saved, stack)
    data = contents.manifest.encode()
    manifest = loader.load(data, session.registry, str(file))
    return _applied(session, manifest, data, Path(contents.folder), contents.reclaim, review, wait)


def _applied(
    session: Session, manifest: Manifest, data: bytes, folder: Path, reclaim: bool, review: Review | None, wait: bool
) -> Report:
    report = session.apply(manifest, data, wait, reclaim, review)
    say_each(write_declared(manifest, report, folder), stderr=session.as_json)
    return report
