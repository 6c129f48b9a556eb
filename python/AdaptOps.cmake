# Makes the generated op builders work without the C++ dialect, on bindings from MLIR 19 on.

file(READ ${INPUT} text)
string(REGEX REPLACE "[^\n]*register_traceback_file_exclusion[^\n]*"
       "from ._lane_results import build as _lane_build" text "${text}")
string(REGEX REPLACE
       "__init__\\(self.OPERATION_NAME, [^,]*, [^,]*, self._ODS_RESULT_SEGMENTS, ([^\n]*)"
       "__init__(_lane_build(self, \\1)" text "${text}")
# Most multiplies have no metadata and no scales.
string(REPLACE "acc, extras, *" "acc, extras=(), *" text "${text}")
file(WRITE ${OUTPUT} "from __future__ import annotations\n${text}")
