"""Carries out a command, whichever way it arrived."""

from setpoint.engine.engine import Engine
from setpoint.model import loader
from setpoint.model.messages import Apply, Command, Destroy
from setpoint.model.records import Stack


def carry_out(engine: Engine, command: Command) -> Stack:
    """Raises `BadInput` if it can never succeed."""
    if isinstance(command, Apply):
        kinds, given = engine.ports.registry, command.manifest
        text = given.encode(errors="surrogatepass") if isinstance(given, str) else None
        return engine.admit.apply(loader.load(text, kinds, "manifest") if text else loader.from_tree(given, kinds))
    if isinstance(command, Destroy):
        return engine.admit.destroy(command.stack)
    return engine.admit.set_power(command.stack, "on" if command.action == "start" else "off", command.only or ())
