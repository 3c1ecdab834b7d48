from feedline.mri._reconstruct import Reconstruct as Reconstruct  # TEMPORARY
