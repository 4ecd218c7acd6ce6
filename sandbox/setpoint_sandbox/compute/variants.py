"""Where Google does not say what Compute Engine does, a test can have it either way."""

from dataclasses import dataclass


@dataclass(slots=True)
class Variants:
    # The window for repeating a request id is undocumented. False runs a repeat afresh, and no list shows the id.
    remembers_request_ids: bool = True
    # False forgets an operation as it ends, which is what a client sees that comes back hours later.
    keeps_operations: bool = True
    # Whether a custom machine type with the size of a predefined one reads back under that name.
    renames_custom_machines: bool = True
    # Whether the serial log and the guest attributes of the last boot are still there after a start.
    guest_outlives_a_stop: bool = True
    # Whether the image has the rewritten guest agent, which words its log differently.
    rewritten_guest_agent: bool = False
    # Whether the image forwards the guest agent's log to the serial port.
    agent_reaches_serial_port: bool = True
