"""A TensorFlow graph as plain data: the one type, passes that change it, and analyses of it.

`graph.py` has the type, and `graph_def.py` the way in and out of protobuf. `passes/` edits a graph.
`forward_pass.py` reduces one to the model, which `layers/` and `inference/` then read. Nothing here
touches a file or imports TensorFlow.
"""
