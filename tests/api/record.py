"""Record additions to the public API in public_api.txt, and write docs/reference/api.md anew.

Run it where this checkout's feedline and PyTorch are installed. It refuses any change that could
break a program.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import api_files

if __name__ == "__main__":
    made = {
        path: {title: make(title) for title in api_files.titles()}
        for path, make in api_files.FILES.items()
    }
    broken = [
        f"  {title}: {line}"
        for title, before in api_files.read(api_files.SNAPSHOT)[1].items()
        for line in api_files.broken_promises(before, made[api_files.SNAPSHOT].get(title, ""))
    ]
    if broken:
        sys.exit("\n".join(["Nothing was recorded, since programs rely on these:", *broken]))
    for path, sections in made.items():
        api_files.write(path, sections)
