"""Builds the C export in this folder for .NET, with nullable types on, and plays a match on it."""

import subprocess
from pathlib import Path

from export_parity import IN_CSHARP, csharp_lines, differences, python_moves
from kafa.envs import Rules

PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
  <OutputType>Exe</OutputType><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
  <Nullable>enable</Nullable><TreatWarningsAsErrors>true</TreatWarningsAsErrors>
  <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit><RestoreSources>.</RestoreSources>
</PropertyGroup></Project>"""

Path("Parity.csproj").write_text(PROJECT)
Path("Parity.cs").write_text(f"#nullable disable{IN_CSHARP}")
subprocess.run(
    ["dotnet", "build", "--disable-build-servers", "-v", "quiet", "-o", "out"], check=True
)
subprocess.run(
    ["cc", "-O1", "-shared", "-fPIC", "kafa_bot.c", "-lm", "-o", "out/libkafa_bot.so"], check=True
)
moves = python_moves("maca-kizi", Rules(), [0], 0, 0)
found = differences(moves, csharp_lines(Path("out"), Rules(), moves))
print(f"{len(moves)} moves, {sum(bool(move.advice) for move in moves)} with advice: {found}")
assert not any(found)
