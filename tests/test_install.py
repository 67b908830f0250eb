"""Installs from source where no kernel can be built, and what `railkern info` says of a build."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
import torch

from railkern.cli import main
from railkern.ops import native
from tests.pages import ROOT

WORK = """
import sys, warnings, torch, railkern

assert railkern.__file__.startswith(sys.argv[1]), railkern.__file__
warnings.simplefilter("always")
labels = torch.arange(3).repeat(8)
x = torch.sin((0.4 + 0.5 * labels)[:, None, None] * torch.arange(256)) + torch.randn(24, 2, 256) / 4
print("trace", railkern.synchrony(x)[0].trace().item())
model = railkern.train(x, labels, episodes=3, width=2)
print("features", len(model.embed(x)))
diagnoser = railkern.Diagnoser.from_examples(x[3:], labels=labels[3:])
print("nearest", diagnoser.diagnose(x[1]).nearest)
"""


def install(target, **environment):
    """With this environment's build tools and dependencies, so that nothing is downloaded."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    options = ["--no-build-isolation", "--no-deps", "--no-compile", "--target", target]
    return subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, ROOT],
        env=os.environ | {"PATH": path} | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "environment",
    [
        {"CXX": "/no-such-compiler"},
        {"RAILKERN_NO_KERNELS": "1", "PATH": "", "CMAKE_EXECUTABLE": "/no-such-cmake"},
    ],
    ids=["no compiler", "no tool at all, as on Windows"],
)
def test_without_a_compiler_it_installs_warns_once_and_works(tmp_path, environment):
    site = tmp_path / "site"
    done = install(site, **environment)
    assert done.returncode == 0, done.stderr
    assert not list(site.rglob("*.so"))

    def python(*arguments):
        # -S keeps the editable install out, and PYTHONPATH brings the dependencies back.
        paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
        done = subprocess.run(
            [sys.executable, "-S", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    work = python("-c", WORK, site)
    assert work.stdout.splitlines() == ["trace 2.0", "features 24", "nearest 1"]
    assert work.stderr.count("without its CPU kernels") == 1
    info = python("-m", "railkern", "info")
    assert "cpu: reference (plain PyTorch)" in info.stdout
    assert (info.stdout + info.stderr).count("without its CPU kernels") == 1


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.skipif(not (native.IS_BUILT and shutil.which("c++")), reason="needs a compiler")
def test_a_supported_compiler_that_fails_is_an_error(tmp_path):
    compiler = tmp_path / "failing-compiler"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *csrc/*) echo "out of order" >&2; exit 1;; esac\nexec c++ "$@"\n'
    )
    compiler.chmod(0o755)
    done = install(tmp_path / "site", CXX=str(compiler))
    assert done.returncode != 0
    assert "out of order" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("has_threads", "ending"),
    [
        (True, "4 threads"),
        (False, "1 thread, since the compiler had no OpenMP; torch has 4 threads"),
    ],
)
def test_info_counts_the_threads_that_the_kernels_use(has_threads, ending, monkeypatch, capsys):
    build = {"IS_BUILT": True, "BUILT_SETS": ("baseline", "avx2"), "INSTRUCTION_SET": "avx2"}
    for name, value in (build | {"HAS_THREADS": has_threads}).items():
        monkeypatch.setattr(native, name, value)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    main(["info"])
    assert f"cpu: C++ kernels, avx2 (built: baseline, avx2), {ending}\n" in capsys.readouterr().out


def test_windows_skips_cmake(monkeypatch):
    from scikit_build_core.settings.skbuild_read_settings import SettingsReader

    def uses_cmake(platform):
        monkeypatch.setattr(sys, "platform", platform)
        return SettingsReader.from_file(ROOT / "pyproject.toml").settings.wheel.cmake

    assert [uses_cmake(platform) for platform in ("win32", "darwin", "linux")] == [
        False,
        True,
        True,
    ]
