import networkx as nx
import pytest

grimp = pytest.importorskip("grimp")


def test_no_module_imports_itself_by_any_route():
    # lint-imports compares siblings, and so misses a circle through a package's __init__.
    found = grimp.build_graph("mcmcdag", cache_dir=None)
    graph = nx.DiGraph({m: found.find_modules_directly_imported_by(m) for m in found.modules})
    assert graph.has_edge("mcmcdag", "mcmcdag.plots"), "imports for types alone must count"
    assert [part for part in nx.strongly_connected_components(graph) if len(part) > 1] == []
