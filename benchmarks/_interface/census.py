"""Which public names the cases call. They are watched, so no list of them can go stale."""

import inspect
import sys
from functools import cached_property

import probcost as pc

# Kernels and solvers have further methods, but those are for each other and not for users.
_OF_KERNELS = "__call__", "get_params", "set_params"


class Census:
    """While entered, notes the classes that are used, and the calls that come from outside."""

    def __init__(self):
        self._classes, self._calls = set(), set()

    def __enter__(self):
        self._before = sys.gettrace()
        sys.settrace(self._note)

    def __exit__(self, *_):
        sys.settrace(self._before)

    def missed(self):
        return [name for name, was_called in self._roll(pc) if not was_called]

    def _note(self, frame, *_):
        if _is_ours(frame):
            owner = type(frame.f_locals.get("self"))
            self._classes.update(owner.__mro__)
            if not _is_ours(frame.f_back):
                self._calls.update((cls, frame.f_code) for cls in (None, *owner.__mro__))

    def _roll(self, module):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(value):
                yield from self._roll(value)
            elif not inspect.isclass(value):
                yield full, (None, _code(value)) in self._calls
            elif not issubclass(value, Warning):
                yield full, value in self._classes
                for member, function in _members(value, module).items():
                    owner = None if isinstance(function, classmethod) else value
                    yield f"{full}.{member}", (owner, _code(function)) in self._calls


def _is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("probcost")


def _members(cls, module):
    if cls is pc.kernels.Kernel:
        return {name: getattr(cls, name) for name in _OF_KERNELS}
    if module in (pc.kernels, pc.solvers):
        return {}
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith("probcost")]
    return {
        name: member
        for base in bases
        for name, member in vars(base).items()
        if not name.startswith("_")
        and name != "transform"  # an argument of the regressor, which cannot be read
        and (
            inspect.isfunction(member)
            or isinstance(member, property | cached_property | classmethod)
        )
    }


def _code(member):
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    return inspect.unwrap(member).__code__
