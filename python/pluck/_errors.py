"""Pluck's exceptions."""

import re


class Error(Exception):
    """The base of all of Pluck's exceptions."""


class CompileError(Error, ValueError):
    """A program or an op's arguments were refused, or something that compiling needs is missing."""


class ArgumentError(Error, ValueError):
    """A call's sizes, scalars or devices were refused. Nothing was run."""


class FaultError(Error, IndexError):
    """Some data broke an op's rule, as an id outside its table does."""


class DeviceError(Error, RuntimeError):
    """The CUDA driver failed, or generated code could not be loaded."""


# The file name of the programs that the package writes itself.
GENERATED = "<pluck>"


def without_locations(message: str) -> str:
    """Places in a program that the caller never saw would only confuse."""
    return re.sub(rf"{GENERATED}:\d+:\d+: (error: )?", "", message)


def raise_status(status: int, message: str) -> None:
    raise {1: FaultError, 2: ArgumentError}.get(status, DeviceError)(without_locations(message))
