"""Everyday tasks and containment checks, with what each is expected to do on each kind of host.

test_matrix.py asserts every cell, and `page` prints the same cells into docs/everyday.md.
"""

import pytest

pytest.register_assert_rewrite("matrix.checks", "matrix.git", "matrix.programs", "matrix.builds")
pytest.register_assert_rewrite("matrix.packages", "matrix.git_settings", "matrix.surroundings")
