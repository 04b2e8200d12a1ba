"""A model as frozen values, free of any file format."""

from quantlens.graph.constant import ComputedConstant, Constant, FileConstant, SourceFile
from quantlens.graph.encoding import FLOAT, Array, Encoding, Params
from quantlens.graph.model import Attachment, Graph, Signature, Subgraph
from quantlens.graph.operator import Operator, OperatorId, Table, Use
from quantlens.graph.source_part import SourcePart
from quantlens.graph.tensor import Tensor, TensorId

__all__ = [
    "FLOAT",
    "Array",
    "Attachment",
    "ComputedConstant",
    "Constant",
    "Encoding",
    "FileConstant",
    "Graph",
    "Operator",
    "OperatorId",
    "Params",
    "Signature",
    "SourceFile",
    "SourcePart",
    "Subgraph",
    "Table",
    "Tensor",
    "TensorId",
    "Use",
]
