"""`kafa export`: writes a policy as a bot that a game can load."""

from typing import Annotated, Any

import typer

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, SeedOption, write_json
from kafa.configs.files import check_outputs, user_path


def command(
    policy: Annotated[
        str,
        typer.Argument(
            help="A .safetensors file, a run folder, pretrained, expert, or your own .onnx graph."
        ),
    ] = "pretrained",
    target: Annotated[
        str,
        typer.Option(
            "--target",
            help="onnx (a graph, and a module for onnxruntime), wasm (one module that needs "
            "nothing else) or c (C, and a C# wrapper).",
        ),
    ] = "onnx",
    rules: Annotated[
        str | None,
        typer.Option("--rules", help="A preset or a TOML file. By default the policy's own rules."),
    ] = None,
    out: Annotated[
        str, typer.Option("--out", metavar="DIR", help="The folder to write.")
    ] = "kafa-bot",
    positions: Annotated[
        int, typer.Option("--positions", help="Positions on which to check it against PyTorch.")
    ] = 2_000,
    deals: Annotated[
        int, typer.Option("--deals", help="Deals on which to measure each level.")
    ] = 1_000,
    seed: SeedOption = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Replace an earlier export in the folder.")
    ] = False,
    json: JsonOption = None,
) -> None:
    """Export a policy for a game: as ONNX, WebAssembly or C."""
    from kafa.export.api import export_policy, file_names

    folder, names = user_path(out), file_names(target)
    check_outputs([json], [policy, rules, folder, *(folder / name for name in names)])
    manifest = export_policy(
        policy, out, rules, target=target, positions=positions, deals=deals, seed=seed, force=force
    )
    if json != STANDARD_OUTPUT:
        typer.echo(f"Wrote {', '.join(names)} to {out}.\n{_as_text(manifest)}")
    write_json(manifest, json)


def _as_text(manifest: dict[str, Any]) -> str:
    check, strength = manifest["check"], manifest["strength"]
    lines = [
        f"On {check['positions']:,} positions, its probabilities are within "
        f"{check['largest_difference']:.1e} of {check['reference']}'s.",
        "",
        f"Margin over {strength['opponent']} in points a hand ({manifest['rules_name']}, "
        f"{strength['seating']}, {strength['deals']:,} deals, 95% intervals):",
    ]
    for name, level in manifest["levels"].items():
        low, high = level["margin_ci95"]
        lines.append(f"  {name:<7}{level['margin']:+7.2f}  [{low:+.2f}, {high:+.2f}]")
    if expert := manifest.get("expert"):
        lines.append(
            f"  expert searches up to {expert['deals']:,} deals a move, and was not measured."
        )
    return "\n".join(lines)
