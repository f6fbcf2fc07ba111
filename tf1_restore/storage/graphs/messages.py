"""The parts of TensorFlow's graph messages that are read or edited without TensorFlow."""

from __future__ import annotations

from tf1_restore.core.dtypes import DTYPES, REF_OFFSET
from tf1_restore.storage.encoding.schema import Schema

_C_NAMES = {"float32": "float", "float64": "double", "float16": "half"}
_DATA_TYPES = {
    f"DT_{_C_NAMES.get(name, name).upper()}{suffix}": dtype.number + offset
    for suffix, offset in (("", 0), ("_REF", REF_OFFSET))
    for name, dtype in DTYPES.items()
}

MESSAGES = Schema(
    {
        "Dim": "1 int64 size",
        "Shape": "2 Dim* dim, 3 bool unknown_rank",
        "Tensor": "1 DataType dtype, 2 Shape tensor_shape, 4 bytes tensor_content,"
        "5 float* float_val, 6 double* double_val, 7 int32* int_val, 8 bytes* string_val,"
        "9 float* scomplex_val, 10 int64* int64_val, 11 bool* bool_val,"
        "12 double* dcomplex_val, 13 int32* half_val, 16 uint32* uint32_val,"
        "17 uint64* uint64_val",
        "ListValue": "2 bytes* s, 3 int64* i, 4 float* f, 5 bool* b, 6 DataType* type,"
        "7 Shape* shape, 9 FunctionName* func",
        "AttrValue": "1 ListValue list, 2 bytes s, 3 int64 i, 4 float f, 5 bool b,"
        "6 DataType type, 7 Shape shape, 8 Tensor tensor, 10 FunctionName func",
        "NodeDef": "1 string name, 2 string op, 3 string* input, 4 string device,"
        "5 AttrValue{} attr",
        "Versions": "1 int32 producer",
        "FunctionName": "1 string name",
        "Argument": "1 string name, 3 DataType type",
        "FunctionSignature": "1 string name, 2 Argument* input_arg, 3 Argument* output_arg",
        "FunctionDef": "1 FunctionSignature signature, 3 NodeDef* node_def, 4 string{} ret,"
        "6 string{} control_ret",
        "Library": "1 FunctionDef* function",
        "GraphDef": "1 NodeDef* node, 2 Library library, 4 Versions versions",
        "MetaInfo": "4 string* tags, 5 string tensorflow_version",
        "SaverDef": "1 string filename_tensor_name, 2 string save_tensor_name,"
        "3 string restore_op_name",
        "NodeList": "1 string* value",
        "BytesList": "1 bytes* value",
        "CollectionDef": "1 NodeList node_list, 2 BytesList bytes_list",
        "TensorInfo": "1 string name",
        "SignatureDef": "1 TensorInfo{} inputs, 2 TensorInfo{} outputs",
        "Opaque": "99 bool unused",
        "MetaGraphDef": "1 MetaInfo meta_info_def, 2 GraphDef graph_def, 3 SaverDef saver_def,"
        "4 CollectionDef{} collection_def, 5 SignatureDef{} signature_def,"
        "7 Opaque object_graph_def",
        "SavedModel": "2 MetaGraphDef* meta_graphs",
        "SliceInfo": "1 string full_name, 2 int64* full_shape, 3 int64* var_offset,"
        "4 int64* var_shape",
        "VariableDef": "1 string variable_name, 2 string initializer_name, 3 string snapshot_name,"
        "4 SliceInfo save_slice_info_def, 5 bool is_resource, 6 string initial_value_name,"
        "7 bool trainable",
        "QueueRunnerDef": "1 string queue_name, 2 string* enqueue_op_name, 3 string close_op_name,"
        "4 string cancel_op_name",
        # Both sides of this map name nodes, and as a list of entries both can be renamed in place.
        "ExternalValue": "1 string key, 2 string value",
        "Values": "1 string* values, 2 ExternalValue* external_values",
        "Context": "1 CondContextDef cond_ctxt, 2 WhileContextDef while_ctxt",
        "CondContextDef": "2 string pred_name, 3 string pivot_name, 5 Values values_def,"
        "6 Context* nested_contexts",
        "WhileContextDef": "5 string pivot_name, 6 string pivot_for_pred_name,"
        "7 string pivot_for_body_name, 8 string* loop_exit_names, 9 Values values_def,"
        "10 string* loop_enter_names, 11 string maximum_iterations_name,"
        "12 Context* nested_contexts",
    },
    {"DataType": {"DT_INVALID": 0, **_DATA_TYPES}},
)

VARIABLE_COLLECTIONS = (
    "variables",
    "trainable_variables",
    "model_variables",
    "local_variables",
    "moving_average_variables",
    "metric_variables",
    "global_step",
)
# The message in each collection whose entries name nodes.
COLLECTION_MESSAGES = {
    **dict.fromkeys(VARIABLE_COLLECTIONS, "VariableDef"),
    "cond_context": "CondContextDef",
    "while_context": "WhileContextDef",
    "queue_runners": "QueueRunnerDef",
    "savers": "SaverDef",
}
