"""The manual and the docstrings. An example that imports fermik is whole; the others need a prelude."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

# What a page's fragments take as given, and what they need for it.
PRELUDES = {
    "many.md": (
        ["pyscf", "mpi"],
        """
from mpi4py.MPI import COMM_WORLD as comm
from pyscf import gto, scf
mean_field = scf.RHF(gto.M(atom="Li 0 0 0; H 0 0 1.6", basis="def2-svp", verbose=0)).density_fit().run()
vectors = np.random.default_rng(0).normal(size=(3, 8, 4, 4, 4, 4, 6)).astype("f").view("F")
""",
    ),
    "pyqmc.md": (
        ["pyscf", "pyqmc"],
        """
from pyqmc.api import get_supercell
from mean_fields import crystal
from pyscf.pbc import dft
cell = crystal()
mean_field = dft.KRKS(cell, cell.make_kpts([2, 2, 2])).run(conv_tol=1e-3)
supercell = get_supercell(cell, np.eye(3))
""",
    ),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def examples():
    for page in PAGES:
        for number, code in enumerate(block for block in blocks(page, "python") if "import fermik" in block):
            needs = re.findall(r"^(?:from|import) (pyscf|mpi4py|scipy)", code, re.MULTILINE)
            yield pytest.param(code, id=f"{page.name}-{number}", marks=pytest.mark.needs(*needs))


@pytest.mark.parametrize("code", list(examples()))
def test_example_runs(code, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})


def fragments():
    for page in PAGES:
        if found := [block for block in blocks(page, "python") if "import fermik" not in block]:
            needs, prelude = PRELUDES[page.name]
            code = "\n".join(["import fermik, numpy as np", prelude, *found])
            yield pytest.param(code, id=page.name, marks=pytest.mark.needs(*needs))


@pytest.mark.parametrize("code", list(fragments()))
def test_fragments_run(code):
    """In a process of their own, because one that has started MPI cannot call mpirun."""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_pages_with_rust_are_doctests():
    included = re.findall(
        r'include_str!\("[./]*(.*)"\)', (ROOT / "crates/fermik/src/lib.rs").read_text("utf-8")
    )
    assert {ROOT / path for path in included} == {page for page in PAGES if blocks(page, "rust")}


@pytest.mark.parametrize(("language", "files"), [("c", "*.c"), ("fortran", "*.f90"), ("cmake", "*.txt")])
def test_block_is_an_excerpt_of_an_example(language, files):
    def is_excerpt(code, path):
        # Each search goes on from the last match, so the lines must come in order.
        rest = map(str.strip, path.read_text("utf-8").splitlines())
        return all(line.strip() in rest for line in code.splitlines())

    shown = [code for page in PAGES for code in blocks(page, language)]
    assert shown
    for code in shown:
        assert any(is_excerpt(code, path) for path in (ROOT / "examples/c").glob(files)), code


def public_items(module):
    """Its names, and the methods and properties that its classes have from fermik."""
    for name in set(module.__all__) - {"__version__"}:
        item = getattr(module, name)
        yield name, item
        for base in inspect.getmro(item) if inspect.isclass(item) else []:
            members = vars(base) if base.__module__.startswith("fermik") else []
            for member in members:
                found = getattr(base, member)
                if not member.startswith("_") and (callable(found) or inspect.isdatadescriptor(found)):
                    yield f"{name}.{member}", found


@pytest.mark.parametrize(
    "module",
    ["", ".gwbse", ".multigrid", ".pyqmc", pytest.param(".pyscf", marks=pytest.mark.needs("pyscf"))],
)
def test_every_public_item_has_a_docstring(module):
    module = importlib.import_module(f"fermik{module}")
    assert module.__doc__
    assert [name for name, item in public_items(module) if not item.__doc__] == []
