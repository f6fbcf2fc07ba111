"""What the types of ops mean for a model's structure. Several spellings share each meaning."""

from __future__ import annotations

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _meaning(**spellings: str) -> dict[str, str]:
    return {op: meaning for meaning, ops in spellings.items() for op in ops.split()}


# Their first input comes out again, at most in another shape, dtype or precision.
PLUMBING = _words(
    "Identity RefIdentity ReadVariableOp Cast Reshape Squeeze ExpandDims Enter RefEnter Exit "
    "RefExit Switch RefSwitch NextIteration RefNextIteration StopGradient PreventGradient Snapshot "
    "CheckNumerics EnsureShape BroadcastTo Print DeepCopy FakeQuantWithMinMaxVars "
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVarsPerChannel OptionalFromValue OptionalGetValue"
)
# They look at an input's shape or state, and not at its values.
BLIND = _words(
    "Shape ShapeN Size Rank VariableShape ZerosLike OnesLike IsVariableInitialized "
    "VarIsInitializedOp TensorArraySizeV3 TensorListLength TensorListElementShape"
)
ASSIGNMENT = re.compile(r"Assign(Add|Sub)?(VariableOp)?$")
# It updates its first input. Its other variable inputs are slots.
OPTIMIZER_STEP = re.compile(r"(Resource)?(Sparse)?Apply")
SIDE_EFFECT = re.compile(
    r"Assign|(Resource)?Scatter(Nd)?(Add|Sub|Update|Mul|Div|Min|Max)"
    r"|Save|Restore|Merge(Summary|V2Checkpoints)|\w*Summary|Assert|NoOp|QueueEnqueue|StackPush"
)
# Models unpool and upsample with the gradients of pooling and resizing, so those prove nothing.
GRADIENT = re.compile(
    r"(?!(Max|Avg)Pool|Resize)\w+Grad(V\d)?$|\w+BackpropFilter|BroadcastGradientArgs|ConcatOffset"
    r"|SymbolicGradient|StackPop|CudnnRNNBackprop"
)
RANDOM = re.compile(
    r"(Stateless|Stateful)?(Random(?!ShuffleQueue|Dataset)|(Parameterized)?TruncatedNormal"
    r"|Multinomial|StandardNormal|Uniform(?!(Re|De)?[qQ]uantize)|SampleDistorted)|\w+CandidateSampler"
    r"|Fractional(Max|Avg)Pool$|Shuffle\w*Dataset"
)
PIPELINE_OP = re.compile(r"QueueDequeue|IteratorGetNext|ReaderRead|Unstage|MapUnstage")
INPUT = re.compile(rf"Placeholder|{PIPELINE_OP.pattern}|MultiDeviceIteratorGetNext|InfeedDequeue")

KERNELS = _meaning(
    matrix="MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum SparseMatMul "
    "SparseTensorDenseMatMul",
    convolution="Conv2D Conv3D Conv",
    depthwise="DepthwiseConv2dNative",
    deconvolution="Conv2DBackpropInput Conv3DBackpropInputV2",
    table="Gather GatherV2 GatherNd ResourceGather ResourceGatherNd",
)
# For each fused cell, the positions of its kernel and its bias.
CELLS = {"LSTMBlockCell": (3, 7), "BlockLSTM": (4, 8), "BlockLSTMV2": (4, 8)}
FUSED_NORMS = _words("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
ROOTS = _words("Rsqrt Sqrt")
SUMS = _words("Add AddV2 AddN BiasAdd BiasAddV1 Sub")
PRODUCTS = _words("Mul RealDiv Div DivNoNan MulNoNan")
SQUARES = _words("Square SquaredDifference")
REDUCTIONS = _words("Mean Sum L2Loss Max Min Prod")
CHOICES = _words("Merge RefMerge Select SelectV2")
ARITHMETIC = SUMS | PRODUCTS | CHOICES | SQUARES | _words("Neg Reciprocal Inv Maximum Transpose")
# They move values about, and may stand between a kernel and its bias.
REARRANGING = _words("Transpose BatchToSpaceND BatchToSpace StridedSlice Slice Pad Merge")

# Ops whose operands cannot change places.
ORDERED = {
    **{op: "product" for op, family in KERNELS.items() if family == "matrix"},
    **_meaning(concat="Concat ConcatV2 Pack", difference="Sub", ratio="RealDiv Div DivNoNan"),
}
SIGNLESS = SQUARES | _words("Abs L2Loss")
# For each operand of a product, the attributes that transpose it.
TRANSPOSING = (("transpose_a", "adj_x"), ("transpose_b", "adj_y", "adjoint_b"))
PADDING = _words("Pad PadV2 MirrorPad")
SPLITS = _words("Split SplitV Unpack")
# What fine-tuning may change. It only ever breaks a tie.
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
