"""Tells the reference which names a package offers, where only its `__init__.pyi` lists them."""

from typing import Any

import griffe


class FromStub(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for member in pkg.members.values():
            if member.is_alias and not member.runtime:  # imported in the stub alone
                member.public = True
