"""Where Google does not say what Cloud DNS does, a test can have it either way."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Variants:
    # The answer to a change that deletes a record set which is not there.
    absent_deletion: Literal[404, 412] = 404
    # Whether an owner name reads back as it was written. It is matched without regard to case either way.
    keeps_case: bool = False
