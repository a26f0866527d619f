"""The codes of the findings and evidence that the program itself acts on.

A code that is only shown stays a literal where its finding is made. All codes are stable.
"""

from typing import Final

# Findings about a model.
COARSE_SCORES: Final = "coarse-scores"
CLIPPED_BOXES: Final = "clipped-boxes"
CRUSHED_SCORES: Final = "crushed-scores"
DYNAMIC_RANGE_MODEL: Final = "dynamic-range-model"
GUESSED_LABELS: Final = "guessed-labels"
GUESSED_PREPROCESSING: Final = "guessed-preprocessing"
GUESSED_SIZE: Final = "guessed-size"
INPUT_RANGE: Final = "input-range"
MEDIATEK_OPS: Final = "mediatek-ops"
SCALED_TWICE: Final = "scaled-twice"
SHARED_SCALE_RISK: Final = "shared-scale-risk"

# Findings about a board and its backends.
APPLICATION_STOPPED: Final = "application-stopped"
BACKEND_UNAVAILABLE: Final = "backend-unavailable"
BOARD_REBOOTED: Final = "board-rebooted"
NO_RUNTIME: Final = "no-runtime"
NOTHING_DELEGATED: Final = "nothing-delegated"
NPU_NOT_USED: Final = "npu-not-used"
NPU_UNTESTED: Final = "npu-untested"
SOURCE_MISSING: Final = "source-missing"
TRY_BISECT: Final = "try-bisect"

# Findings about a measurement.
ACCURACY_DROP: Final = "accuracy-drop"
BOARD_BUSY: Final = "board-busy"
BOARDS_ABSENT: Final = "boards-absent"
DIFFERS_FROM_TWINS: Final = "differs-from-twins"
DRIFT: Final = "drift"
OUTLIERS: Final = "outliers"
PHOTO_SIZE: Final = "photo-size"
THROTTLED: Final = "throttled"

# Begins the code of each finding that explains a line of a runtime's log.
LOG_PREFIX: Final = "log-"
LOG_CRASH: Final = "log-crash"

# Evidence for a verdict or an agreement.
CONVERSION_DOUBTFUL: Final = "conversion-doubtful"
COUNTER: Final = "counter"
CPU_LOAD: Final = "cpu-load"
FEW_INPUTS: Final = "few-inputs"
NOISY_MODEL: Final = "noisy-model"
NOTHING_FOUND: Final = "nothing-found"
PLACEMENT_UNKNOWN: Final = "placement-unknown"
