"""Drop-in modules for scripts written against other libraries."""
