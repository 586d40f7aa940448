import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

# Tests run a process to a core, where thread pools would only wait on each other. Workers and children inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# With no GPU, the real kernels run in Triton's interpreter. Triton reads this when it is first imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which is not part of the repository."""
    folder = Path(os.environ.get("PYSLEEP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real recordings: set PYSLEEP_TEST_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSLEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
