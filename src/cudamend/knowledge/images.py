"""What the official TensorFlow images hold.

Source: the Dockerfiles in tensorflow/build and tensorflow/tensorflow, matched to tags by date.
"""

from cudamend.model.version import Version

# First tag, last tag, CUDA, cuDNN. The 2.18 and 2.19 images really hold a cuDNN that their TensorFlow cannot load.
_TENSORFLOW = (
    ("1.5", "1.12", "9.0", "7"),
    ("1.13", "2.0", "10.0", "7"),
    ("2.1", "2.3", "10.1", "7.6"),
    ("2.4", "2.4", "11.0", "8.0.4"),
    ("2.5", "2.11", "11.2", "8.1.0"),
    ("2.12", "2.14", "11.8", "8.6.0"),
    ("2.15", "2.20", "12.3", "8.9.6"),
)


def tensorflow_image(tag: Version) -> tuple[Version, Version] | None:
    """The CUDA and cuDNN of tensorflow/tensorflow:TAG-gpu."""
    return next(((Version(row[2]), Version(row[3])) for row in _TENSORFLOW if tag.within(row[0], row[1])), None)
