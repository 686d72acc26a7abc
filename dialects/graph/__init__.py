"""Framework-neutral tensor operators, with static shapes and explicit rounding.

Images are always batch x height x width x channels.
"""
# Each module lists its own operators, so that a new one needs no line here.
# ruff: noqa: F403

from xdsl.ir import Dialect

from ..ops import ParamsAttr, defined_ops
from ..tensors import QuantType
from .base import *
from .builder import GraphBuilder as GraphBuilder
from .custom import CustomOp as CustomOp
from .elementwise import *
from .foreign import ForeignOp as ForeignOp
from .functions import *
from .loop import *
from .model import *
from .movement import *
from .operator import OperatorAttr as OperatorAttr
from .pooling import *
from .recurrent import LstmOp as LstmOp
from .reduction import *
from .resize import *
from .transformer import *
from .weighted import *

Graph = Dialect("graph", defined_ops(globals()), [OperatorAttr, ParamsAttr, QuantType])
