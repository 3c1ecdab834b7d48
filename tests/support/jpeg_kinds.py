"""Pillow's options for each kind of JPEG that takes its own route through the decoder."""

KINDS = {
    "444": {"subsampling": 0},
    "422": {"subsampling": 1},
    "420": {"subsampling": 2},
    "finest": {"subsampling": 0, "quality": 100},
    "coarsest": {"quality": 2},
    "own codes": {"optimize": True, "quality": 97},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 3, "quality": 95},
    "restart rows": {"restart_marker_rows": 1, "subsampling": 0},
    "rgb": {"keep_rgb": True},
}
