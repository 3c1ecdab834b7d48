from feedline.formats.tfrecord._writer import write_tfrecord as write_tfrecord  # TEMPORARY
