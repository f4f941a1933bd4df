"""`.t7ios` files, packed here without netc's own writer."""

import struct

import numpy as np

_NUMBER_TYPES = {"<f4": 1, "<f8": 2, "<i4": 3}


def pack(*records, dtype="<f4"):
    """Each record is its integers, then its arrays."""
    data = struct.pack("<i", len(records))
    for item in (item for record in records for item in record):
        if isinstance(item, int):
            data += struct.pack("<i", item)
        else:
            data += (
                struct.pack("<2i", _NUMBER_TYPES[dtype], item.size) + item.astype(dtype).tobytes()
            )
    return data


def weights(*shape):
    random = np.random.default_rng(shape)
    return random.normal(0, 0.3, shape).astype("f"), random.normal(size=shape[0]).astype("f")


CONV, LINEAR = weights(3, 2, 3, 5), weights(4, 12)
# All eleven modules, on 2x12x12. The kernel is 5 wide and 3 high, and only the width is padded.
EVERY_MODULE = (
    (2, 2, 3, 5, 3, 1, 1, 1, 0, *CONV),
    (5, 10, 10),
    (3, 3, 3, 3, 3, 0, 0),
    (10, 3, 3),
    (4, 2, 2, 2, 2, 1, 1),
    (9, 2, 2),
    (11, 2, 12),
    (1, 12, 4, *LINEAR),
    (6, 4, 4),
    (7, 4, 4),
    (8, 4, 4),
)
