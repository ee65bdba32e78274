import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import event

import mcmcdag
from mcmcdag.jit import kernel

CALLEE = "from mcmcdag.jit import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = (
    "from mcmcdag.callee import inner\nfrom mcmcdag.jit import kernel\n"
    "@kernel\ndef outer():\n    return inner()\n"
)


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "mcmcdag"
    folder.mkdir()
    shutil.copy(Path(mcmcdag.__file__).with_name("jit.py"), folder)
    for name, source in {"__init__": "", "callee": CALLEE.format(1), "caller": CALLER}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package, **environment):
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    done = subprocess.run(
        [sys.executable, "-B", "-c", "from mcmcdag.caller import outer; print(outer())"],
        cwd=package.parent,
        env=inherited | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(done.stdout), done.stderr.count("compiling")


def test_code_is_cached_until_a_callee_in_another_file_changes(package):
    assert run(package) == (1, 1)
    assert run(package) == (1, 0)
    (package / "callee.py").write_text(CALLEE.format(22))
    assert run(package) == (22, 1)


def test_cached_code_runs_without_the_compilers_registries(package):
    lines = "np.random.seed(0)", "x = np.sort(np.random.random(3))", "keys = {'a': 1, 'b': 2}"
    body = "; ".join([*lines, "return keys['b'] + int(x @ x > 0)"])
    (package / "callee.py").write_text("import numpy as np\n" + CALLEE.replace("return {}", body))
    assert run(package) == (3, 1)
    with (package / "__init__.py").open("w") as file:
        file.write("from numba.core.cpu import CPUContext\nCPUContext.refresh = None\n")
    assert run(package) == (3, 0)


def test_no_writable_cache_folder_is_no_obstacle(package):
    blocker = package / "__pycache__"
    blocker.touch()
    for _ in range(2):
        assert run(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == (1, 1)


def test_importing_the_package_leaves_the_slow_libraries_alone():
    slow = {"arviz", "matplotlib", "networkx", "xarray", "scipy.stats", "scipy.optimize"}
    program = f"import sys, mcmcdag; print(sorted({slow} & set(sys.modules)))"
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root).strip() == b"[]"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_emptied_compile_cache_is_filled_again(package, suffix):
    run(package)
    for path in package.glob(f"__pycache__/*.{suffix}"):
        path.write_bytes(b"")
    assert run(package) == (1, 1)
    assert run(package) == (1, 0)


def test_a_full_disk_is_no_obstacle(package):
    pytest.importorskip("resource")
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    (package / "__init__.py").write_text(limit)
    assert run(package) == (1, 1)
    assert not list(package.glob("__pycache__/*"))


def test_a_helper_is_compiled_once_for_callers_with_different_options():
    @kernel(inline=True)
    def doubled(number):
        return 2 * number

    callers = [numba.njit(lambda number: doubled(number), nogil=nogil) for nogil in (False, True)]
    with event.install_recorder("numba:compile") as recorder:
        assert [caller(3) for caller in callers] == [6, 6]
    begun = [each.data["dispatcher"].__name__ for _, each in recorder.buffer if each.is_start]
    assert begun.count("doubled") == 1
