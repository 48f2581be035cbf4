"""relightlab cache"""

import math
from typing import Annotated

import typer


def command(
    clear: Annotated[bool, typer.Option("--clear", help="Remove all that no run is using.")] = False,
) -> None:
    """Show or clear the cache of prepared captures."""
    from relightlab.data.cache_folder import cache_folder, cache_limit, trim_cache

    limit, usage = cache_limit(), trim_cache(0 if clear else math.inf)
    if clear:
        print(f"Removed {_size(usage.removed)}.")
    print(f"{cache_folder()} holds {_size(usage.total)}, of which {_size(usage.in_use)} is in use.")
    print(f"Its limit is {_size(limit)}. RELIGHTLAB_CACHE_GB sets that, and RELIGHTLAB_CACHE the folder.")


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
