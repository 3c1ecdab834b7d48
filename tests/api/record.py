"""Write today's public API to public_api.txt, unless it breaks a promise of any release.

Run it where this checkout's feedline and PyTorch are installed.
"""

import argparse
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import api_files

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--freeze",
        action="store_true",
        help="also copy it to releases/VERSION.txt, whose promises then hold for ever",
    )
    freeze = parser.parse_args().freeze
    if freeze and api_files.THIS_RELEASE.exists():
        sys.exit(f"{api_files.THIS_RELEASE} is frozen already. Raise the version first.")
    sections = {title: api_files.snapshot(title) for title in api_files.titles()}
    broken = [
        f"  {line}"
        for title in api_files.released_titles()
        for line in api_files.broken_since_releases(title, sections.get(title, ""))
    ]
    if broken:
        sys.exit("\n".join(["Nothing was recorded, since programs rely on these:", *broken]))
    api_files.write(api_files.SNAPSHOT, sections)
    if freeze:
        shutil.copy(api_files.SNAPSHOT, api_files.THIS_RELEASE)
