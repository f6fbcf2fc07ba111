"""The protobuf messages inside checkpoints."""

from __future__ import annotations

from tf1_restore.storage.encoding.schema import Schema

MESSAGES = Schema(
    {
        "Dim": "1 int64 size",
        "Shape": "2 Dim* dim, 3 bool unknown_rank",
        "Extent": "1 int64 start, 2 int64 length",
        "Slice": "1 Extent* extent",
        "Version": "1 int32 producer, 2 int32 min_consumer, 3 int32* bad_consumers",
        "BundleHeader": "1 int32 num_shards, 2 int32 endianness, 3 Version version",
        "BundleEntry": "1 int32 dtype, 2 Shape shape, 3 int32 shard_id, 4 int64 offset,"
        "5 int64 size, 6 fixed32 crc32c, 7 Slice* slices",
        "V1Tensor": "1 bytes name, 2 Shape shape, 3 int32 dtype, 4 Slice* slices",
        "V1Meta": "1 V1Tensor* tensors, 2 Version version",
        # Packed floats are raw bytes on the wire, so NumPy can take them as they are.
        "V1Values": "5 bytes float32, 6 bytes float64, 7 int32* small_ints, 8 bytes* string,"
        "9 bytes complex64, 10 int64* int64, 11 bool* bool, 12 bytes complex128,"
        "13 int32* float16",
        "V1Data": "1 bytes name, 2 Slice slice, 3 V1Values values",
        "V1Record": "1 V1Meta meta, 2 V1Data data",
        "Attribute": "2 bytes full_name, 3 bytes checkpoint_key",
        "TrackedObject": "2 Attribute* attributes",
        "ObjectGraph": "1 TrackedObject* nodes",
        "CheckpointState": "1 bytes model_checkpoint_path, 2 bytes* all_model_checkpoint_paths,"
        "3 double* all_model_checkpoint_timestamps, 4 double last_preserved_timestamp",
    }
)
