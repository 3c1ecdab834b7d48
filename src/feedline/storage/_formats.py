from feedline.storage._file_types import HEAD as HEAD  # TEMPORARY
from feedline.storage._file_types import seems_to_be as seems_to_be
