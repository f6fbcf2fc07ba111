"""What the types of ops mean. Several types share each meaning, over TensorFlow's versions."""

from __future__ import annotations

import re
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _meaning(**types: str) -> dict[str, str]:
    return {op: meaning for meaning, ops in types.items() for op in ops.split()}


class OpPattern:
    """The op types that begin with a match of a regex, for `node.op in pattern`."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._match = lru_cache(maxsize=4096)(re.compile(pattern).match)  # a graph has few types

    def __contains__(self, op: object) -> bool:
        return self._match(str(op)) is not None


# State

VARIABLES = _words("Variable VariableV2 VarHandleOp")
ASSIGNMENTS = OpPattern(r"Assign(Add|Sub)?(VariableOp)?$")
PLAIN_ASSIGNMENTS = _words("Assign AssignVariableOp")
# It updates its first input. Its other variable inputs are slots.
OPTIMIZER_STEPS = OpPattern(r"(Resource)?(Sparse)?Apply")
UPDATES = OpPattern(
    rf"Assign|{OPTIMIZER_STEPS.pattern}|(Resource)?Scatter(Nd)?(Add|Sub|Update|Mul|Div|Min|Max)"
)
SAVES = _words("SaveV2 SaveSlices Save")
RESTORES = _words("RestoreV2 RestoreSlice Restore")
TABLE_INITIALIZERS = OpPattern(r"InitializeTable|LookupTableImport")
# What goes into them does not come out again as a part of the model.
SINKS = OpPattern(r"MergeV2Checkpoints|\w*Summary|Assert|NoOp|QueueEnqueue|StackPush")

# Control flow: v1 is made of the first five, and v2 of ops that call functions

SWITCHES = _words("Switch RefSwitch")
MERGES = _words("Merge RefMerge")
ENTERS = _words("Enter RefEnter")
EXITS = _words("Exit RefExit")
NEXT_ITERATIONS = _words("NextIteration RefNextIteration")
CONTROL_FLOW_V1 = SWITCHES | MERGES | ENTERS | EXITS | NEXT_ITERATIONS
CALLS = _words("PartitionedCall StatefulPartitionedCall TPUPartitionedCall")
IFS = _words("If StatelessIf")
CASES = _words("Case StatelessCase")
WHILES = _words("While StatelessWhile")
LOOP_STATE = "LoopState"  # our own op, for a value that a flattened loop changes in each round

# Data

PIPELINES = OpPattern(r"QueueDequeue|IteratorGetNext|ReaderRead|Unstage|MapUnstage")
INPUTS = OpPattern(rf"Placeholder|{PIPELINES.pattern}|MultiDeviceIteratorGetNext|InfeedDequeue")
RANDOM = OpPattern(
    r"(Stateless|Stateful)?(Random(?!ShuffleQueue|Dataset)|(Parameterized)?TruncatedNormal"
    r"|Multinomial|StandardNormal|Uniform(?!(Re|De)?[qQ]uantize)|SampleDistorted)|\w+CandidateSampler"
    r"|Fractional(Max|Avg)Pool$|Shuffle\w*Dataset"
)
# Their first input comes out again, at most in another shape, dtype or precision.
PASS_THROUGH = (CONTROL_FLOW_V1 - MERGES) | _words(
    "Identity RefIdentity ReadVariableOp Cast Reshape Squeeze ExpandDims StopGradient "
    "PreventGradient Snapshot CheckNumerics EnsureShape BroadcastTo Print DeepCopy GuaranteeConst "
    "FakeQuantWithMinMaxVars FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVarsPerChannel "
    "OptionalFromValue OptionalGetValue"
)
# They look at an input's shape or state, and not at its values.
SHAPE_ONLY = _words(
    "Shape ShapeN Size Rank VariableShape ZerosLike OnesLike IsVariableInitialized "
    "VarIsInitializedOp TensorArraySizeV3 TensorListLength TensorListElementShape"
)
# Models unpool and upsample with the gradients of pooling and resizing, so those prove nothing.
GRADIENTS = OpPattern(
    r"(?!(Max|Avg)Pool|Resize)\w+Grad(V\d)?$|\w+BackpropFilter|BroadcastGradientArgs|ConcatOffset"
    r"|SymbolicGradient|StackPop|CudnnRNNBackprop"
)

# Layers

KERNELS = _meaning(
    matrix="MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum SparseMatMul "
    "SparseTensorDenseMatMul",
    convolution="Conv2D Conv3D Conv",
    depthwise="DepthwiseConv2dNative",
    deconvolution="Conv2DBackpropInput Conv3DBackpropInputV2",
    table="Gather GatherV2 GatherNd ResourceGather ResourceGatherNd",
)
MATRIX_PRODUCTS = frozenset(op for op, family in KERNELS.items() if family == "matrix")
LOOKUPS = frozenset(op for op, family in KERNELS.items() if family == "table")
CONVOLUTIONS = frozenset(KERNELS) - MATRIX_PRODUCTS - LOOKUPS
# For each fused cell, the positions of its kernel and its bias.
CELLS = {"LSTMBlockCell": (3, 7), "BlockLSTM": (4, 8), "BlockLSTMV2": (4, 8)}
FUSED_NORMS = _words("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
ROOTS = _words("Rsqrt Sqrt")
SUMS = _words("Add AddV2 AddN BiasAdd BiasAddV1 Sub")
PRODUCTS = _words("Mul RealDiv Div DivNoNan MulNoNan")
# Each feature of their result comes from the same feature of an operand.
BY_FEATURE = SUMS | PRODUCTS | FUSED_NORMS
SQUARES = _words("Square SquaredDifference")
SIGNLESS = SQUARES | _words("Abs L2Loss")
REDUCTIONS = _words("Mean Sum L2Loss Max Min Prod")
CHOICES = MERGES | _words("Select SelectV2")
ARITHMETIC = SUMS | PRODUCTS | CHOICES | SQUARES | _words("Neg Reciprocal Inv Maximum Transpose")
PADDING = _words("Pad PadV2 MirrorPad")
SPLITS = _words("Split SplitV Unpack")
CONCATS = _words("Concat ConcatV2")
ACTIVATIONS = _meaning(
    relu="Relu",
    relu6="Relu6",
    leaky_relu="LeakyRelu",
    elu="Elu",
    selu="Selu",
    tanh="Tanh",
    sigmoid="Sigmoid",
    softplus="Softplus",
    softsign="Softsign",
    exp="Exp",
    erf="Erf Erfc",
    softmax="Softmax LogSoftmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits",
)
RESAMPLING = _meaning(
    max_pooling="MaxPool MaxPoolV2 MaxPool3D Max",
    average_pooling="AvgPool AvgPool3D",
    reversal="Reverse ReverseV2 ReverseSequence",
    dilation="SpaceToBatchND SpaceToBatch",
    resizing="ResizeBilinear ResizeNearestNeighbor ResizeBicubic",
    slice="Slice StridedSlice",
)
# Ops whose operands cannot change places.
ORDERED = {
    **dict.fromkeys(MATRIX_PRODUCTS, "product"),
    **_meaning(concat="Concat ConcatV2 Pack", difference="Sub", ratio="RealDiv Div DivNoNan"),
}
