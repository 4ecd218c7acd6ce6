"""The process's entry. It imports the rest late, so that its settings hold for those imports too."""

import gc
import os


def main() -> None:
    # Imports and large stacks make many objects that all stay, which the default settings scan again and again.
    gc.set_threshold(50_000, 20)
    # Or pydantic reads the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from setpoint.cli.invocation import invoke

    try:
        invoke()
    finally:
        gc.freeze()  # Or the interpreter's exit spends most of a second collecting Compute's SDK.
