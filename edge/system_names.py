"""Names in a folder that no person means."""

import re

# Hidden ones, and systems' own. Their waste baskets hold what was thrown away.
SYSTEM_NAME = re.compile(
    r"\..*|[$#@]recycle(\.bin)?|@eaDir|System Volume Information|lost\+found|__MACOSX|Thumbs\.db",
    re.IGNORECASE,
)
