"""The formats that feedline reads and writes, one in each folder."""
