"""Where the package's own files and its cache are."""

import os
from pathlib import Path

PACKAGE_DIR = Path(__file__).parent
#: Inside the package in a wheel, and beside it in a checkout.
CONF_DIR = PACKAGE_DIR / "conf" if (PACKAGE_DIR / "conf").is_dir() else PACKAGE_DIR.parent / "conf"


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "pyg_augprop"
