"""The positions of the fields that we read, in the tables of TFLite's schema.fbs and metadata_schema.fbs.

The lab copies this file to its simulated boards, with flatbuffer.py.
"""


class ModelField:
    OPERATOR_CODES = 1
    SUBGRAPHS = 2
    DESCRIPTION = 3
    BUFFERS = 4
    METADATA = 6
    SIGNATURE_DEFS = 7


class SignatureField:
    INPUTS = 0
    KEY = 2
    SUBGRAPH_INDEX = 4


class TensorMapField:
    NAME = 0
    TENSOR_INDEX = 1


class SubGraphField:
    TENSORS = 0
    INPUTS = 1
    OUTPUTS = 2
    OPERATORS = 3


class TensorField:
    SHAPE = 0
    TYPE = 1
    BUFFER = 2
    NAME = 3
    QUANTIZATION = 4
    IS_VARIABLE = 5
    SHAPE_SIGNATURE = 7


class QuantizationField:
    SCALE = 2
    ZERO_POINT = 3


class BufferField:
    DATA = 0
    OFFSET = 1
    SIZE = 2


class OperatorCodeField:
    DEPRECATED_BUILTIN_CODE = 0
    CUSTOM_CODE = 1
    VERSION = 2
    BUILTIN_CODE = 3


class OperatorField:
    OPCODE_INDEX = 0
    INPUTS = 1
    OUTPUTS = 2
    CUSTOM_OPTIONS = 5


class MetadataField:
    NAME = 0
    BUFFER = 1


class ModelMetadataField:
    NAME = 0
    SUBGRAPH_METADATA = 3
    AUTHOR = 4
    LICENSE = 5


class SubGraphMetadataField:
    INPUT_TENSOR_METADATA = 2
    OUTPUT_TENSOR_METADATA = 3


class TensorMetadataField:
    PROCESS_UNITS = 4
    ASSOCIATED_FILES = 6


class ProcessUnitField:
    OPTIONS_TYPE = 0
    OPTIONS = 1


class NormalizationField:
    MEAN = 0
    STD = 1


class AssociatedFileField:
    NAME = 0
    TYPE = 2
