"""Writes a graph again with random names and shuffled nodes."""

from tf1_restore.graph.nodes import node_name
from tf1_restore.storage.graphs.collections import map_names
from tf1_restore.storage.graphs.graph_files import GraphFile, read_graph
from tf1_restore.storage.graphs.messages import COLLECTION_MESSAGES, MESSAGES


def scramble(path, output, random):
    """Gives each new name with the one that it replaced."""
    meta = read_graph(GraphFile(str(path), None))
    names = {}

    def rename(reference):
        old = node_name(reference)
        new = names.setdefault(old, "n" + "".join(random.choices("abcdefghijklmnop", k=12)))
        return reference.replace(old, new, 1) if old else reference

    for node in meta.graph_def.node:
        node.name, node.input[:] = rename(node.name), [rename(each) for each in node.input]
    order = {node.name: random.random() for node in meta.graph_def.node}
    meta.graph_def.node.sort(key=lambda node: order[node.name])
    map_names(meta.saver_def, rename)
    for key, collection in meta.collection_def.items():
        if collection.HasField("node_list"):
            map_names(collection.node_list, rename)
        kind, values = COLLECTION_MESSAGES.get(key), collection.bytes_list.value
        for position, value in enumerate(values if kind else ()):
            message = MESSAGES.parse(kind, value, "")
            map_names(message, rename)
            if kind == "VariableDef" and message.HasField("save_slice_info_def"):
                sliced = message.save_slice_info_def
                sliced.full_name = rename(sliced.full_name)
            values[position] = message.SerializeToString()
        if kind:
            values[:] = random.sample(list(values), len(values))
    output.write_bytes((meta if output.suffix == ".meta" else meta.graph_def).SerializeToString())
    return {new: old for old, new in names.items()}
