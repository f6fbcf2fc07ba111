import pytest

import tf1_restore as tr
from tests.export.small import Converted
from tests.support.models import control_flow


@pytest.fixture(params=[False, True], ids=["flow_v1", "flow_v2"])
def either_flow(request):
    with control_flow(request.param):
        yield request.param


@pytest.fixture
def flow_v1():
    with control_flow(False):
        yield


@pytest.fixture(params=["freeze", "to_saved_model"])
def convert(request, tmp_path):
    def run(source, **options):
        path = tmp_path / ("out.pb" if request.param == "freeze" else "out")
        options = {"outputs": "y", "overwrite": True, **options}
        return Converted(path, getattr(tr, request.param)(source, path, **options))

    return run
