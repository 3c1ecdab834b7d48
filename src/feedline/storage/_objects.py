from feedline.storage._file import File as File  # TEMPORARY
