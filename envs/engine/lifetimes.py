"""A step in numba's compiler that keeps an array alive for the records taken from it.

numba frees an array after its last use, and a record is a bare pointer into it. Without this step,
`table = tables.copy()[0]` would point at freed memory.
"""

from typing import Any

from numba.core import ir, types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NoPythonSupportedFeatureValidation


class Pipeline(CompilerBase):
    """The `pipeline_class` of every kernel."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        # That is after dead code is removed, and before numba decides where to free each array.
        passes.add_pass_after(_KeepRecordArrays, NoPythonSupportedFeatureValidation)
        passes.finalize()
        return [passes]


@register_pass(mutates_CFG=False, analysis_only=False)
class _KeepRecordArrays(FunctionPass):
    """Each array of records that a kernel makes is used once more, just before it returns.

    One that is made in a loop lives until the loop makes the next. The caller keeps the arguments.
    """

    _name = "keep_record_arrays"

    def __init__(self) -> None:  # numba has it as an abstract method.
        super().__init__()  # type: ignore[no-untyped-call]

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks.values()
        made = {
            assignment.target.name: assignment.target
            for block in blocks
            for assignment in block.find_insts(ir.Assign)
            if isinstance(assignment.value, ir.Expr)
            and assignment.value.op in ("call", "getitem")
            and _holds_records(state.typemap[assignment.target.name])
        }
        for block in blocks:
            for name, array in made.items() if isinstance(block.terminator, ir.Return) else ():
                kept = block.scope.redefine(f"{name}.kept", block.loc)
                state.typemap[kept.name] = state.typemap[name]
                block.insert_before_terminator(ir.Assign(array, kept, block.loc))
        return bool(made)


def _holds_records(kind: Any) -> bool:
    if isinstance(kind, types.Array):
        return isinstance(kind.dtype, types.Record)
    return any(map(_holds_records, getattr(kind, "types", ())))  # Those of a tuple.
