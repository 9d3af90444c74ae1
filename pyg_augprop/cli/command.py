"""Starts a command under Hydra, with short errors and no library's chatter."""

import atexit
import gc
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import env_override
from hydra.errors import CompactHydraException, HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pyg_augprop.cli import preflight  # It also registers the settings with Hydra.
from pyg_augprop.paths import CONF_DIR

_INTERRUPTED = 130  # As shells report it.


def main(name: str) -> None:
    """Runs this package's module of that name, on the settings that ``preflight`` passes."""
    full_errors = bool(os.environ.get("HYDRA_FULL_ERROR"))

    def job(composed: DictConfig) -> None:
        with _quiet_libraries(), _short_errors(full_errors), _progress_messages():
            config = getattr(preflight, name)(composed)
            _load(f"{__package__}.{name}").run(config)

    try:
        sweep = bool({"-m", "--multirun"} & set(sys.argv))
        sys.argv[1:] = [_as_meant(argument, sweep) for argument in sys.argv[1:]]
        # Hydra would print a traceback for a sweep's failed job. So it passes its errors on.
        with env_override({"HYDRA_FULL_ERROR": "1"} if sweep else {}):
            hydra.main(str(CONF_DIR), name)(job)()
    except CompactHydraException as error:
        if full_errors:
            raise
        print(*filter(None, (error, error.__cause__)), sep="\n", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        print("Stopped. Earlier results are intact, and embeddings are cached.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def _load(module: str) -> ModuleType:
    """Imports a module and its libraries, out of the garbage collector's sight.

    Their many objects last to the end. Searching them for garbage as they load and run would
    take a good part of a short run.
    """
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
            gc.freeze()
            atexit.register(gc.unfreeze)  # Or Triton's bindings report their objects as leaks.
        finally:
            gc.enable()
    return sys.modules[module]


def _as_meant(argument: str, sweep: bool) -> str:
    """Quotes values that Hydra's grammar lacks, such as ``Größe`` or ``photos (2)``."""
    key, _, value = argument.partition("=")
    if not value or not re.fullmatch(r"[+\w][+\w./]*", key):
        return argument
    key = "++" * key.startswith("method.") + key  # Each method has its own settings.
    try:
        OverridesParser.create().parse_overrides([f"{key}={value}"])
    except HydraException:
        listed = value.startswith("[") and value.endswith("]")
        parts = value[1:-1].split(",") if listed else value.split(",") if sweep else [value]
        value = ",".join(QuotedString(part.strip(), Quote.single).with_quotes() for part in parts)
        value = f"[{value}]" if listed else value
    return f"{key}={value}"


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Hides warnings, unless ``-W`` or ``PYTHONWARNINGS`` asks for them. Ours are logged."""
    with warnings.catch_warnings(action=None if sys.warnoptions else "ignore"):
        yield


@contextmanager
def _short_errors(full: bool) -> Iterator[None]:
    """Ends with the message alone for errors that name their cause."""
    try:
        yield
    except Exception as error:
        named = isinstance(error, ValueError | OSError | ImportError | OmegaConfBaseException)
        memory = isinstance(error, MemoryError) or re.search("(out of|allocate) memory", str(error))
        if full or not (named or memory):
            raise
        message = f"Error: {str(error) or 'out of memory'}"
        if HydraConfig.get().mode != RunMode.MULTIRUN:
            sys.exit(message)
        # Hydra goes on to the other jobs after an exception, but not after an exit.
        print(f"Job {HydraConfig.get().job.num} failed. {message}", file=sys.stderr)
        raise CompactHydraException("A job failed, as said above. The others ran.") from None


@contextmanager
def _progress_messages() -> Iterator[None]:
    logger, handler = logging.getLogger("pyg_augprop"), logging.StreamHandler()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
