"""IR to IR. A pass is a module with `run(graph, context)`, which says whether it changed anything.

Its name is the module's with hyphens, and the first line of its docstring describes it.
"""
