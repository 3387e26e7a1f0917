"""A step in numba's compiler that keeps an array alive for the records taken from it.

numba frees an array after its last use, and a record is a bare pointer into it. Without this step,
`table = tables.copy()[0]` would point at freed memory.
"""

from typing import Any

from numba.core import ir, types
from numba.core.analysis import compute_cfg_from_blocks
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
    """Each array of records that a kernel makes is used once more, just before the kernel ends.

    One that is made in a loop lives until the loop makes the next. The caller keeps the arguments.
    """

    _name = "keep_record_arrays"

    def __init__(self) -> None:  # numba has it as an abstract method.
        super().__init__()  # type: ignore[no-untyped-call]

    def run_pass(self, state: Any) -> bool:
        blocks, typemap = state.func_ir.blocks, state.typemap
        made = [
            (label, assignment)
            for label, block in blocks.items()
            for assignment in block.find_insts(ir.Assign)
            if isinstance(assignment.value, ir.Expr)
            and assignment.value.op in ("call", "getitem", "static_getitem")
            and _holds_records(typemap[assignment.target.name])
        ]
        flow = compute_cfg_from_blocks(blocks)
        ends = [(label, blocks[label].terminator) for label in sorted(flow.exit_points())]
        for label, assignment in made:
            array, again = assignment.target, [(label, assignment)] if flow.in_loops(label) else []
            for place, statement in ends + again:
                block = blocks[place]
                kept = block.scope.redefine(f"{array.name}.kept", block.loc)
                typemap[kept.name] = typemap[array.name]
                block.body.insert(block.body.index(statement), ir.Assign(array, kept, block.loc))
        return bool(made)


def _holds_records(kind: Any) -> bool:
    if isinstance(kind, types.Array):
        return isinstance(kind.dtype, types.Record)
    return any(map(_holds_records, getattr(kind, "types", ())))  # Those of a tuple.
