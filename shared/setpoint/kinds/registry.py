"""The list of kinds. Each is imported when first asked for, and its SDK only with its `Api`."""

import threading
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from setpoint.kinds import ansible_modules
from setpoint.kinds.connection import Connection
from setpoint.model.kind import Api, Kind, Secrets

_PACKAGES = ("compute", "compute.regular", "compute.groups", "sql", "dns", "gke", "cdp")
"""Each has `KINDS`: by name, where in it the `Kind` and the `Api` are."""
_KINDS = {
    name: [f"{package}.{path}" for path in paths]
    for package in _PACKAGES
    for name, paths in import_module(f"setpoint.kinds.{package}").KINDS.items()
}


class Registry:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._lock = threading.Lock()
        self._apis: dict[str, Api] = {}
        self._secrets: Secrets | None = None

    def names(self) -> Sequence[str]:
        return list(_KINDS)

    def by_label(self) -> str:
        return "gce_selector"

    def instead_of(self, name: str) -> str | None:
        return ansible_modules.instead_of(name)

    def kind(self, name: str) -> Kind[Any]:
        kind: Kind[Any] = _load(_KINDS[name][0])()
        return kind

    def api(self, name: str) -> Api:
        with self._lock:
            if name not in self._apis:
                self._apis[name] = _load(_KINDS[name][1])(self.connection)
            return self._apis[name]

    def secrets(self) -> Secrets:
        with self._lock:
            self._secrets = self._secrets or _load("secret_manager:SecretManager")(self.connection)
            return self._secrets


def _load(path: str) -> Any:
    module, _, attribute = path.partition(":")
    return getattr(import_module(f"setpoint.kinds.{module}"), attribute)
